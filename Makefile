PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test installed prove evidence docs sweep faults mutants large-models bench

run: .venv/.run
	$(BIN)/nnspec check

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --dist worksteal

# The check and the proofs, from a wheel and from a git URL, outside the checkout.
installed:
	PYTHON=$(PYTHON) bash .ci/installed

prove: .venv/.run
	$(BIN)/nnspec prove

evidence: .venv/.run
	$(BIN)/nnspec prove --record
	$(MAKE) docs

docs: .venv/.run
	$(BIN)/python proofs_tests/manual/generate.py

# All 2^32 float32 inputs into each narrow format: through nnimpl, then through the shaders' text.
sweep: .venv/.run
	$(BIN)/nnspec sweep numpy --from float32 --to narrow
	$(BIN)/python proofs_tests/tests/shaders/sweep_shaders.py

faults: .venv/.test
	$(BIN)/python -m faults catalogue

mutants: .venv/.test
	$(BIN)/python -m faults mutants

large-models: .venv/.test
	NNSPEC_LARGE_MODELS=1 $(BIN)/pytest -q proofs_tests/tests/checkpoints/test_hub.py

bench: .venv/.test
	$(BIN)/python proofs_tests/benchmarks/run.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@
