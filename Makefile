BIN := .venv/bin
# Unless PYTHON is given, an existing .venv keeps the Python that it was made with.
PYTHON ?= $(if $(realpath $(BIN)/python),$(BIN)/python,python3)
TORCH ?= auto
INSTALL := $(PYTHON) tools/install.py --torch $(TORCH)

.PHONY: lab study test setup notebooks reader finder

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
	$(BIN)/pytest
	rm -rf notebooks/results notebooks/tools/results
	$(BIN)/pytest --nbval notebooks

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
