PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-live lint clean

demo: .venv/installed
	$(BIN)/keyvet demo

# Every sandbox worker imports the source and cannot write beside it, so it is compiled first.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto --dist worksteal

# Against the real TRL, Inspect and Ray, and a real small model. It has its own environment, since that is large.
test-live: .venv-live/installed
	.venv-live/bin/python -m compileall -q src
	.venv-live/bin/pytest tests/live

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf .venv .venv-live dist keyvet-*/

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

.venv-live/installed: pyproject.toml
	$(PYTHON) -m venv .venv-live
	.venv-live/bin/pip install --quiet --editable '.[live]'
	touch $@
