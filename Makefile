PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet
PYTEST := -m pytest -n auto --maxprocesses 4 --dist loadfile

# Without stored bytecode, every start of Python takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest accelerators floors

demo: .venv/installed
	$(BIN)/sgm match examples/cell_a.swc examples/cell_b.swc --out demo --overwrite

test: .venv/installed
	$(MAKE) --jobs 2 lint pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: .venv/installed
	$(BIN)/python $(PYTEST)

# On Linux, with no GPU or TPU. The compiler lies apart, or JAX would look for a driver in each test.
accelerators: .venv/installed
	$(INSTALL) --python $(BIN)/python --target .venv/cuda -c constraints.txt \
		jax-cuda13-plugin nvidia-cuda-nvcc
	printf '%s\n' "batches least_distance studies meshes" "training methods" | \
		PYTHONPATH=.venv/cuda xargs -P 2 -L 1 $(BIN)/python tests/accelerators.py

# The tests, or those in TESTS, with the oldest versions that setup.cfg allows.
floors: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/floors
	$(INSTALL) --python .venv/floors --resolution lowest-direct -e .
	$(INSTALL) --python .venv/floors pytest pytest-xdist playwright scikit-learn
	.venv/floors/bin/python $(PYTEST) $(TESTS)

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(INSTALL) --python $(BIN)/python -c constraints.txt -e '.[test]'
	touch $@
