PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint gpu

demo: $(VENV)/installed
	$(BIN)/regionlets demo $(if $(DATA),--data "$$DATA")

test: $(VENV)/installed lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gpu:
	$(PYTHON) -m unittest tests.ops.test_device
	$(PYTHON) -m benchmarks.operators --device cuda
	$(PYTHON) -m benchmarks.operators --device cuda --sweep

$(VENV)/installed: pyproject.toml setup.py mmdet_regionlets.pth
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
