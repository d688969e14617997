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
  - nbconvert-core>=7.16.5
  - numpy
  - pandas
  - pillow>=11.3
  - pooch
  - pytest
  - ruff
  - safetensors
  - scikit-image
  - scikit-learn
  - scipy
  - seaborn
  - tabulate
  - tifffile
  - tqdm
  - typer>=0.15.4
  - pip
  - pip:
      # This adds Kymatio, latex2mathml and the other small packages from PyPI.
      - --editable .[test,bench]
