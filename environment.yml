# conda env create -f environment.yml && conda activate mapreduce-workbench && workbench lab
name: mapreduce-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - dask-core>=2025.9
  - distributed>=2025.9
  - ipywidgets>=8.1.5
  - jupyterlab>=4.4
  - matplotlib-base>=3.10
  - numpy>=2.1
  - pandas>=2.3
  - pip
  - pip:
      - --editable .  # brings the rest of pyproject.toml's dependencies
