PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run test

run: .venv/installed
	$(BIN)/lm train
	@echo
	$(BIN)/lm predict outputs/latest "how do I"
	@echo
	$(BIN)/lm generate outputs/latest "the fee is"
	@echo
	@echo "To see the curves: $(BIN)/tensorboard --logdir outputs"

test: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal -q

.venv/installed: .python-version pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
