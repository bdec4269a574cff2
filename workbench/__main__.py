import os
import sys

if __name__ == "__main__":
    # `python -m` puts the current folder first, where a learner's random.py would hide Python's.
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():
        sys.path.append(sys.path.pop(0))

    from workbench.cli import main

    main()
