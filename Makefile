PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint docs bench torture

run: .venv/.local
	@$(BIN)/arbiter

test: lint
	$(BIN)/pytest -q -n 3

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check -q .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/.dev
	$(BIN)/python -m arbiter_protocol.reference .
	$(BIN)/python -m arbiter_clients.tui.reference .

torture: .venv/.dev
	$(BIN)/pytest -q -s -m torture --timeout 7200

bench: .venv/.dev
	$(BIN)/python -m tests.bench $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv

.venv/.local: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -e '.[local]'
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -e '.[local,dev]'
	@touch $@ .venv/.local
