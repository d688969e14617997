BIN := .venv/bin
# Unless PYTHON is given, an existing .venv keeps the Python that it was made with.
PYTHON ?= $(if $(realpath $(BIN)/python),$(BIN)/python,python3)
TORCH ?= auto
INSTALL := $(PYTHON) tools/install.py --torch $(TORCH)
# A process for each core, with one thread. A file's tests share fixtures, and a notebook's cells a kernel.
PYTEST := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile

.PHONY: lab study test test-browser setup notebooks reader finder

study: setup
	$(BIN)/bsnn run

lab:
	$(INSTALL) --lab
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/00_overview.ipynb

# The notebooks are checked on an empty cache, so that every number is computed again.
test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PYTEST)
	rm -rf notebooks/results
	BSNN_JOBS=1 $(PYTEST) --nbval notebooks

# Draw on the pads in JupyterLab. This needs Chromium or Chrome on the PATH.
test-browser:
	$(INSTALL) --lab
	$(BIN)/pip install --quiet --constraint requirements.txt playwright
	$(BIN)/pytest -rP tests/browser

setup:
	$(INSTALL)

# Store fresh quick-profile outputs in the notebooks.
notebooks: setup
	TQDM_DISABLE=1 $(BIN)/jupyter nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False \
		notebooks/*.ipynb

# Train the reader afresh, in about half an hour, and replace its shipped weights.
reader: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m tools.train_reader bsnn_lib/teaching/reader/weights.safetensors

# Likewise the network that finds the symbols on a page. It takes minutes on a GPU.
finder: setup
	$(BIN)/python -m tools.train_finder bsnn_lib/teaching/pages/weights.safetensors
