PYTHON ?= python3
BIN := .venv/bin

.PHONY: report docs test lint notebooks oldest benchmarks lock

report: .venv/installed
	$(BIN)/meanfield verify --out report

docs: .venv/installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --config-file docs/site/mkdocs.yml

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# To store fresh outputs in them: make notebooks NOTEBOOK_FLAGS=--inplace
notebooks: .venv/installed
	$(BIN)/jupyter-execute --timeout 60 $(NOTEBOOK_FLAGS) notebooks/*.ipynb

# The tests again, with every dependency at the lower bound that pyproject.toml states.
oldest:
	$(PYTHON) -m venv --clear .venv/oldest
	.venv/oldest/bin/pip install --quiet --editable '.[transport,gymnasium]' pytest pytest-xdist \
		$$(sed -n '/^dependencies/,/^gymnasium/p' pyproject.toml | grep -o '[A-Za-z0-9_-]*>=[0-9.]*' | tr '>' '=')
	.venv/oldest/bin/pytest -n 2 --dist loadfile -W ignore::DeprecationWarning

benchmarks: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[benchmarks]'
	$(BIN)/python benchmarks/entry_points.py
	$(BIN)/python benchmarks/particle_speed.py
	taskset -c 0 $(BIN)/python benchmarks/pair_speed.py
	taskset -c 0 $(BIN)/python benchmarks/density_speed.py
	taskset -c 0 $(BIN)/python benchmarks/long_times.py
	taskset -c 0 $(BIN)/python benchmarks/steady_size.py
	$(BIN)/python benchmarks/stiff_flows.py
	$(BIN)/python benchmarks/control_step_rate.py
	$(BIN)/python benchmarks/control_evosax.py lqg
	$(BIN)/python benchmarks/social_speed.py speed

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock --editable .
	touch $@
