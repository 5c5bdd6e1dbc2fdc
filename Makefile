PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: compare test lint

# Without bm, which would double the time and needs longer training to be trusted.
compare: $(VENV)/installed
	$(BIN)/python -m gencomp.compare data=fashion recipe=quick 'models=[independent,mixture,spn,deep_spn,rbm]'

test: $(VENV)/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
