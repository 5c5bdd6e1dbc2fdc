PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: compare test kernels lint

# Without bm and pairwise, which would more than double the time.
compare: $(VENV)/installed
	$(BIN)/python -m gencomp.compare data=fashion recipe=quick 'models=[independent,tree,mixture,spn,deep_spn,autoregressive,rbm]'

test: $(VENV)/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

# The Triton kernels, without a GPU. Linux only.
kernels: $(VENV)/installed
	$(BIN)/python -m pytest tests/triton_compiled.py
	TRITON_INTERPRET=1 $(BIN)/python -m pytest tests/triton_interpreted.py

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
