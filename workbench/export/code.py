"""A chain as Python code, and back."""

from __future__ import annotations

import hashlib
import linecache
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from workbench.core.calls import Call
from workbench.core.errors import UsageError, WorkbenchError
from workbench.export.script import Script, call_of
from workbench.expr import definitions


def written(call: Call) -> tuple[Script, str]:
    """What the chain that ends in `call` needs, and the statement that names it `pipe`."""
    script = Script()
    assignment = script.assignment("pipe", call)
    # Only writing finds every use of a chain, since a function may read one.
    shared = {used for used, count in script.uses.items() if count > 1}
    if shared:
        script = Script(_forks(shared, script.uses))
        assignment = script.assignment("pipe", call)
    return script, assignment


def _forks(shared: set[Call], uses: Mapping[Call, int]) -> set[Call]:
    """The last call of each run of calls that the same chains share."""
    return shared - {c.parent for c in shared if c.parent and uses[c.parent] == uses[c]}


def _joined(blocks: list[str]) -> str:
    text = blocks[0]
    for before, block in pairwise(blocks):
        if any(part.startswith(("def ", "async ", "class ", "@")) for part in (before, block)):
            text += "\n\n"
        elif (
            "\n" in before + block or before.startswith(("import ", "from ")) or block is blocks[-1]
        ):
            text += "\n"
        text += "\n" + block
    return text + "\n"


def to_code(call: Call) -> str:
    """Python that builds the chain that ends in `call`, as `pipe`, in an empty namespace."""
    return whole_text(*written(call))


def whole_text(script: Script, ending: str, heading: str = "") -> str:
    text = heading + _joined([*script.preamble(), ending])
    if text not in definitions.generated:
        definitions.generated.append(text)
    return text


def unwritable_values(call: Call) -> dict[str, Any]:
    """The inputs that `to_code` cannot write out, by the names that its code uses for them."""
    return written(call)[0].unwritable


def unwritable(call: Call) -> list[str]:
    """The names that must be defined before the code of `to_code` can run."""
    return list(unwritable_values(call))


def step_code(call: Call) -> str:
    """One step on one line, without the definitions that it needs: `filter("a > 1")`."""
    return str(Script().step(call)).removeprefix(".")


def value_code(value: Any) -> str:
    """An argument on one line: a literal, a lambda's source, or the name of anything else."""
    return str(Script().input(value, "value"))


def load_code(text: str, variables: Mapping[str, Any] | None = None) -> Any:
    """Run Python code, with `variables` defined, and give the chain that it calls `pipe`."""
    return chain_in(run_code(text, variables))


def run_code(text: str, variables: Mapping[str, Any] | None = None) -> dict[str, Any]:
    file = f"<chain {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}>"
    text = text.replace("\r\n", "\n")
    # Tracebacks and `to_code` find the source of its functions here.
    linecache.cache[file] = (len(text), None, [f"{line}\n" for line in text.split("\n")], file)
    namespace = {**(variables or {}), "__name__": "__main__"}
    namespace.pop("pipe", None)
    try:
        exec(compile(text, file, "exec", dont_inherit=True), namespace)
    except WorkbenchError:
        raise
    except NameError as error:
        raise UsageError(
            f"The code needs a variable named {error.name}. Define it first."
        ) from error
    except Exception as error:
        raise UsageError(f"The code failed with {type(error).__name__}: {error}") from error
    return namespace


def chain_in(namespace: Mapping[str, Any]) -> Any:
    if call_of(namespace.get("pipe")) is None or not hasattr(namespace["pipe"], "node"):
        raise UsageError("The code must give its chain the name pipe: pipe = wb.read_csv(...)")
    return namespace["pipe"]
