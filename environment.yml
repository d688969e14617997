name: bsnn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu>=2.13
  - dask-core
  - distributed
  - filelock
  - ipykernel
  - jinja2
  - joblib
  - jupyterlab
  - matplotlib-base
  - mypy
  - nbconvert-core
  - numpy
  - pandas
  - pillow
  - pooch
  - pytest
  - ruff
  - safetensors
  - scikit-image
  - scikit-learn
  - scipy
  - seaborn
  - tabulate
  - tqdm
  - typer
  - pip
  - pip:
      # This adds Kymatio and the other small packages from PyPI.
      - --editable .[test,bench]
