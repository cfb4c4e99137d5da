# Every target does the set-up that it needs. Written for macOS's make 3.81.
BIN := .venv/bin

.PHONY: run test lint setup

# Options pass through, as in: make run ARGS="chat --drafter ngram"
run: setup
	@$(BIN)/hunch $(ARGS)

test: setup
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup:
	@bash .setup/install
