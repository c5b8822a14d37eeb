PYTHON ?= python3
BIN := .venv/bin

.PHONY: example build wheel test test-uncompiled lint sanitize fuzz bench accuracy orders claims lock clean

# Installs the locked dependencies.
.venv/ready: requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.lock
	touch $@

# The extension knows whether the package's source has changed, but not whether the build itself has.
.venv/built: setup.py $(wildcard compiling/*.py) | .venv/ready
	if [ -e $@ ]; then rm -f coralsim/_extension.digest; fi
	touch $@

# Compiles the core in place, unless the extension matches the source already.
build: .venv/ready .venv/built
	@test -x $(BIN)/coralsim && $(BIN)/python -c 'import coralsim; raise SystemExit(bool(coralsim._UNCOMPILED_BECAUSE))' \
		|| { echo 'Compiling the core; this takes a minute or two.'; \
		$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .; }

# A compiled wheel in dist/. auditwheel tags it with the oldest Linux that can load it.
wheel: .venv/ready
	rm -rf build/wheel dist
	$(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation --wheel-dir build/wheel .
	if [ "$$(uname)" = Linux ]; then PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl; \
		else mv build/wheel dist; fi

example: build
	$(BIN)/coralsim model --example tiny
	$(BIN)/coralsim run asm/tile_loop.s

test: build
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest --quiet --numprocesses=auto

test-uncompiled: .venv/ready
	CORALSIM_UNCOMPILED=1 $(BIN)/python -m pytest --quiet -m 'not slow' $(UNCOMPILED_TESTS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	CORALSIM_UNCOMPILED=1 $(BIN)/lint-imports

# The core's tests and the random programs, on a copy that is compiled with AddressSanitizer and UBSan. Python's own
# allocator would hide its objects' bounds, and Python leaks on purpose at exit.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED_TESTS ?= tests/core tests/vector tests/zvt tests/memory tests/timing tests/engines tests/check tests/profile
sanitize: .venv/ready
	rm -rf build/sanitized
	mkdir -p build/sanitized
	cp -R README.md pyproject.toml setup.py asm compiling coralsim firmware tests build/sanitized
	rm -f build/sanitized/coralsim/_extension.digest
	cd build/sanitized && CFLAGS='$(SANITIZERS)' LDFLAGS='$(SANITIZERS)' CORALSIM_OPT_LEVEL=1 \
		$(abspath $(BIN))/python setup.py --quiet build_ext --inplace && test -e coralsim/_extension.digest
	cd build/sanitized && LD_PRELOAD="$$($(CC) -print-file-name=libasan.so)" PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		PYTHONPATH=. $(abspath $(BIN))/python -m pytest --quiet --capture=sys -p tests.sanitized $(SANITIZED_TESTS)

fuzz: build
	CORALSIM_FUZZ_INSTRUCTIONS=1000000 $(BIN)/pytest --quiet -s tests/core/test_against_qemu.py -k long_run
	CORALSIM_FUZZ_SCALE=20 $(BIN)/pytest --quiet tests/assembler/test_input_fuzz.py tests/timing/test_sprint.py
	CORALSIM_FUZZ_SCALE=20 $(BIN)/pytest --quiet tests/network --ignore tests/network/test_reference.py
	CORALSIM_FUZZ_SCALE=100 $(BIN)/pytest --quiet tests/network/test_reference.py
	CORALSIM_FUZZ_SCALE=20 $(BIN)/pytest --quiet tests/compiler

bench: build
	$(BIN)/python benchmarks/speed.py

accuracy: build
	$(BIN)/python benchmarks/accuracy.py docs/accuracy.svg

orders: build
	$(BIN)/python benchmarks/orders.py

claims: build
	$(BIN)/python benchmarks/claims

lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate \
		--no-emit-package coralsim --output-file requirements.lock

clean:
	rm -rf build dist coralsim/_extension.digest
	find . -name '*.so' -not -path './.venv/*' -delete
