PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard qcore/*.* qcore/include/*)
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
BENCH := $(ONE_THREAD) $(BIN)/pytest benchmarks -q -o pythonpath="tests benchmarks" --benchmark-quiet

.PHONY: demo test lint bench bench-quick edges asan dist test-dist clean

demo: $(VENV)/.core
	$(BIN)/dynaq demo

test: $(VENV)/.with-test
	$(ONE_THREAD) $(BIN)/pytest -q -n auto

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(abspath $(BIN)):$$PATH" cython-lint qcore/*.pyx qcore/*.pxi
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.with-bench
	mkdir -p build
	$(BENCH) --benchmark-json=build/bench.json

bench-quick: $(VENV)/.with-bench
	mkdir -p build
	$(BENCH) --benchmark-json=build/bench.json --quick

# PRICES=FOLDER adds your own daily price files to the table.
edges: $(VENV)/.with-bench
	$(ONE_THREAD) $(BIN)/python benchmarks/edges.py $(if $(PRICES),--prices "$(PRICES)")

# The tests that feed the core damaged files and bad input, under the sanitizers (Linux, GCC).
asan: $(VENV)/.with-test
	$(BIN)/pip install -q --upgrade setuptools Cython
	CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all" DYNAQ_REQUIRE_CORE=1 \
		$(BIN)/python setup.py -q build --build-base build/asan --build-lib build/asan/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH="$(CURDIR)/build/asan/lib" \
		DYNAQ_MUTATIONS=1000 $(ONE_THREAD) $(BIN)/pytest -q -n auto -k "not python" \
		tests/test_storage.py tests/rl/test_learner_*.py tests/rl/test_solvers.py \
		tests/market/test_ledger.py tests/market/test_features.py tests/serving/test_trader.py \
		tests/serving/test_panels.py tests/serving/test_orders.py tests/serving/test_loading_in_c.py

# The sdist, and from it the wheel.
dist: $(BIN)/pip
	$(BIN)/pip install -q build
	rm -rf dist
	DYNAQ_REQUIRE_CORE=1 $(BIN)/python -m build

test-dist: dist
	PYTHON=$(PYTHON) .ci/check-installs

clean:
	rm -rf build dist dynaq-demo $(VENV) python/*.egg-info python/dynaq/*.so python/dynaq/include

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "pip>=25.1"

$(VENV)/.core: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install -q --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.core
	$(BIN)/pip install -q --group $*
	touch $@
