PYTHON ?= python3
BIN := .venv/bin

.PHONY: report test lint benchmarks lock

report: .venv/installed
	$(BIN)/meanfield verify --out report

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[benchmarks]'
	$(BIN)/python benchmarks/particle_speed.py
	taskset -c 0 $(BIN)/python benchmarks/density_speed.py

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock --editable .
	touch $@
