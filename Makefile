PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

$(BIN)/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

demo: $(BIN)/.ready
	$(BIN)/ingest import samples --flow orders
	$(BIN)/ingest count --database final --collection large-order
	$(BIN)/ingest get /orders/1001.json --database final --pretty
	$(BIN)/ingest run customers
	$(BIN)/ingest export - --format csv --database final --collection sm-Customer-mastered

test: $(BIN)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto

bench: $(BIN)/.ready
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[bench]"
	@# An installed peer has its bytecode, so the checkout gets its own.
	$(BIN)/python -m compileall -q ingest
	$(BIN)/python -m tests.benchmarks $(ARGS)
