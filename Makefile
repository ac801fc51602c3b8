# make demo | test | check | lint | stub | sanitize | portability | bench | docs | pictures | wheel | release | setup
#
#   PYTHON     the interpreter that .venv is made from (3.11 or later)
#   ZONO_CUDA  ON, OFF, or AUTO: on if there is an NVIDIA driver and nvcc
#   CUDAARCHS  such as 90 or "80;90"; by default the GPUs present, else 75
#   SINCE      the commit whose later changes `check` looks at; by default HEAD
#   TESTS      the files of Python tests to run; by default all

PYTHON ?= $(firstword $(wildcard .venv/bin/python) python3)
ZONO_CUDA ?= AUTO
SINCE ?= HEAD

has_driver := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
has_nvcc := $(shell command -v "$${CUDACXX:-nvcc}")
cuda := $(ZONO_CUDA)
cuda_if_compiler := $(ZONO_CUDA)
ifeq ($(ZONO_CUDA),AUTO)
  cuda := $(if $(and $(has_driver),$(has_nvcc)),ON,OFF)
  cuda_if_compiler := $(if $(has_nvcc),ON,OFF)
  ifneq ($(and $(has_driver),$(if $(has_nvcc),,missing)),)
    $(info There is an NVIDIA driver but no nvcc on PATH, so this builds without CUDA.)
  endif
endif

# Each choice of interpreter and CUDA has a build tree of its own.
python_tag = $(shell .venv/bin/python -c 'import sys; print(sys.implementation.cache_tag)')
cuda_tag = $(if $(filter OFF,$(cuda)),cpu,cuda$(addprefix -,$(subst ;,-,$(CUDAARCHS))))
tree = build/$(python_tag)-$(cuda_tag)
pip_build = ZONO_CUDA=$(cuda) $(if $(CUDAARCHS),CUDAARCHS='$(CUDAARCHS)') .venv/bin/python -m pip $(1) \
  --quiet --no-deps --no-build-isolation -Cbuild-dir=$(tree) -Ccmake.define.ZONO_BUILD_TESTS=$(cpp_tests) \
  -Ccmake.define.XLA_HEADERS='$(CURDIR)/.venv/xla/include'
setup = tools/setup.sh '$(PYTHON)'
cpp_tests := ON
stub := python/zono/_zono.pyi
cpp_files = $(shell find bindings examples/cpp include src tests/cpp -name '*.[ch]pp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')

.NOTPARALLEL:
.PHONY: demo setup build test test-cpp test-python check lint stub link-without-cuda sanitize portability bench docs pictures wheel release

demo: cpp_tests := OFF
demo: build
	@$(setup) demo
	.venv/bin/python examples/tour.py tour.png

setup:
	@$(setup) build

build: setup
	@echo "Building in $(tree); the first time takes a few minutes."
	@$(call pip_build,install) --editable .

test: test-cpp test-python

test-cpp: build
	ctest --test-dir $(tree) --output-on-failure
	cmake --install $(tree) --component cpp --prefix $(tree)/installed >/dev/null
	cmake -S examples/cpp -B $(tree)/examples -G Ninja -DCMAKE_PREFIX_PATH='$(CURDIR)/$(tree)/installed' >/dev/null
	cmake --build $(tree)/examples
	ctest --test-dir $(tree)/examples --output-on-failure

# pytest's status is 5 if no test is left to run.
test-python: build
	@$(setup) test
	.venv/bin/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal -m 'not alone' $(TESTS)
	.venv/bin/python -m pytest -q -m alone $(TESTS) || [ $$? = 5 ]

check: build
	@$(setup) lint
	@.venv/bin/python tools/check.py $(tree) '$(SINCE)'

# With CUDA if there is a compiler for it, so that the host code of that back end is read too.
lint: cuda := $(cuda_if_compiler)
lint: build
	@$(setup) lint
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	PYTHONPATH=python .venv/bin/lint-imports --no-cache --no-logo
	@clang-format-19 --dry-run --Werror $(cpp_files)
	.venv/bin/python tools/tidy.py $(tree) '/(bindings|tests/cpp|src/[a-z0-9/]+)/\w+\.cpp$$'
	clang-tidy-22 --quiet examples/cpp/*.cpp -- -std=c++20 -Iinclude

stub: build
	@$(setup) lint
	.venv/bin/python -m nanobind.stubgen --quiet --module zono._zono --output-file $(stub)
	.venv/bin/ruff format --quiet $(stub)
	.venv/bin/ruff check --quiet --fix $(stub)

# Unoptimised and for one instruction set, since it only has to link.
link-without-cuda: setup
	cmake -S . -B build/link -G Ninja -DZONO_CUDA=OFF -DCMAKE_BUILD_TYPE=None \
	  -DCMAKE_CXX_FLAGS=-DHWY_COMPILE_ONLY_STATIC -DCMAKE_SHARED_LINKER_FLAGS=-Wl,--no-undefined >/dev/null
	CCACHE_DISABLE=1 cmake --build build/link -- --quiet

sanitize: setup
	cmake --preset sanitize >/dev/null
	cmake --build --preset sanitize
	ctest --preset sanitize
ifneq ($(and $(has_driver),$(filter ON,$(cuda))),)
	cmake --preset cuda -B build/sanitize-cuda -DZONO_ASSERTIONS=ON >/dev/null
	cmake --build build/sanitize-cuda
	for tool in memcheck racecheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 1 build/sanitize-cuda/tests/cpp/zono_tests \
	    --gtest_filter='*/cuda' || exit; \
	done
endif

portability: setup
	@$(setup) portability
	tools/portability.sh

bench: build
	@$(setup) $(if $(has_driver),bench-gpu,bench)
	.venv/bin/python -m benchmarks

docs: build
	@$(setup) docs
	.venv/bin/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "The manual starts at build/docs/index.html"

pictures: build
	@$(setup) test
	.venv/bin/python tools/pictures.py

# With CUDA if there is a compiler for it, since a wheel is for other machines.
wheel: cuda := $(cuda_if_compiler)
wheel: cpp_tests := OFF
wheel: setup
	@$(setup) wheel
	rm -rf $(tree)/wheel
	$(call pip_build,wheel) --wheel-dir $(tree)/wheel .
	PATH='$(CURDIR)/.venv/bin':"$$PATH" auditwheel repair --wheel-dir dist $(tree)/wheel/*.whl
	.venv/bin/python -m build --quiet --sdist --no-isolation --skip-dependency-check --outdir dist

release: setup
	@$(setup) wheel
	PATH='$(CURDIR)/.venv/bin':"$$PATH" .venv/bin/python tools/release.py
