PYTHON ?= python3
VENV ?= .venv
CACHE ?= build/emulators
PLATFORMS ?= aarch64 windows
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard qcore/*.* qcore/include/*)
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
BENCH := $(ONE_THREAD) $(BIN)/pytest benchmarks -q -o pythonpath="tests benchmarks" --benchmark-quiet

.PHONY: demo test lint bench bench-quick edges asan oldest emulate dist test-dist clean

demo: $(VENV)/.core
	$(BIN)/dynaq demo

test: $(VENV)/.with-test
	$(ONE_THREAD) $(BIN)/pytest -q -n auto

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(abspath $(BIN)):$$PATH" cython-lint qcore/*.pyx qcore/*.pxi
	$(BIN)/mypy
	$(BIN)/mypy tests/typed/user_program.py
	$(BIN)/basedpyright --pythonpath $(BIN)/python tests/typed/user_program.py
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.with-bench
	mkdir -p build
	$(BENCH) --benchmark-json=build/bench.json

bench-quick: $(VENV)/.with-bench
	mkdir -p build
	$(BENCH) --benchmark-json=build/bench.json --quick

# PRICES=FOLDER adds daily price files; DATA=FOLDER adds the real panels that docs/panels.md names.
edges: $(VENV)/.with-bench
	$(ONE_THREAD) $(BIN)/python benchmarks/edges.py $(if $(PRICES),--prices "$(PRICES)") \
		$(if $(DATA),--data "$(DATA)")

# The tests on the compiled core (but for Dask), with more damaged files, under the sanitizers.
# It needs Linux and GCC.
asan: $(VENV)/.with-test
	$(BIN)/pip install -q --upgrade setuptools Cython
	CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all" DYNAQ_REQUIRE_CORE=1 \
		$(BIN)/python setup.py -q build --build-base build/asan --build-lib build/asan/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH="$(CURDIR)/build/asan/lib" \
		DYNAQ_MUTATIONS=1000 $(ONE_THREAD) $(BIN)/pytest -q -n auto -k "not python and not dask"

# The tests, with the oldest build tools and libraries that pyproject.toml allows (Python 3.11).
oldest:
	rm -f build/qcore/*.c
	PIP_CONSTRAINT="$(CURDIR)/.ci/oldest.txt" PIP_BUILD_CONSTRAINT="$(CURDIR)/.ci/oldest.txt" \
		DYNAQ_REQUIRE_CORE=1 $(MAKE) --always-make test VENV=.venv-oldest

# The parity tests on other platforms. Downloads stay in CACHE; .ci/emulate.py says what it needs.
emulate:
	$(PYTHON) -m venv "$(CACHE)/tools"
	"$(CACHE)/tools/bin/pip" install -q --upgrade setuptools Cython uv ziglang
	status=0; for platform in $(PLATFORMS); do \
		$(ONE_THREAD) "$(CACHE)/tools/bin/python" .ci/emulate.py "$(CACHE)" $$platform -n auto \
			|| status=1; \
	done; exit $$status

# The sdist, and from it the wheel.
dist: $(BIN)/pip
	$(BIN)/pip install -q build
	rm -rf dist
	DYNAQ_REQUIRE_CORE=1 $(BIN)/python -m build

test-dist: dist
	PYTHON=$(PYTHON) .ci/check-installs

clean:
	rm -rf build dist dynaq-demo $(VENV) .venv-oldest python/*.egg-info python/dynaq/*.so python/dynaq/include

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "pip>=25.3"

$(VENV)/.core: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install -q --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.core
	$(BIN)/pip install -q --group $*
	touch $@
