#!/usr/bin/env bash
# Usage: tools/setup.sh PYTHON GROUP...
# Installs what is missing for dependency groups of pyproject.toml: system packages, and the
# groups themselves into .venv.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$1
group=$2
if (($# > 2)); then
  tools/setup.sh "$python" "$group"
  exec tools/setup.sh "$python" "${@:3}"
fi

missing=()
# need PACKAGE COMMAND...: the package is missing if the command fails.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }
has_header() { printf '#include <%s>\n' "$1" | "${CXX:-c++}" -x c++ -E -; }

case $group in
  build)
    need g++ command -v "${CXX:-c++}"
    need cmake command -v cmake
    need ninja-build command -v ninja
    need ccache command -v ccache
    need libhwy-dev has_header hwy/base.h
    need opencl-c-headers has_header CL/cl_platform.h
    need libgtest-dev has_header gtest/gtest.h
    need python3-venv "$python" -c 'import ensurepip'
    need python3-dev "$python" -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
    ;;
  test)
    need pocl-opencl-icd test -e /etc/OpenCL/vendors/pocl.icd
    need ocl-icd-libopencl1 "$python" -c 'import ctypes; ctypes.CDLL("libOpenCL.so.1")'
    ;;
  bench | bench-gpu)
    need libsuitesparse-dev has_header suitesparse/cholmod.h
    # Not cblas.h: the reference BLAS has that too, and CHOLMOD would be timed with it.
    need libopenblas-dev has_header openblas_config.h
    ;;
  docs)
    need doxygen command -v doxygen
    ;;
  lint)
    need clang-format-19 command -v clang-format-19
    need clang-tidy-22 command -v clang-tidy-22
    ;;
  portability)
    need clang-22 command -v clang++-22
    need libc++-22-dev test -e /usr/lib/llvm-22/include/c++/v1/vector
    need libc++abi-22-dev test -e /usr/lib/llvm-22/include/c++/v1/cxxabi.h
    need g++-aarch64-linux-gnu command -v aarch64-linux-gnu-g++
    need qemu-user command -v qemu-aarch64
    need libhwy-dev:arm64 test -e /usr/lib/aarch64-linux-gnu/libhwy.so
    need googletest test -e /usr/src/googletest/CMakeLists.txt
    ;;
esac

if ((${#missing[@]})); then
  if ! command -v apt-get >/dev/null; then
    echo "Please install your system's equivalents of these Debian packages: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing system packages: ${missing[*]}"
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  [[ ${missing[*]} != *:arm64* ]] || "${as_root[@]}" dpkg --add-architecture arm64
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
fi

[[ $group != portability ]] || exit 0 # It needs no Python package.

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "Zono needs Python 3.11 or later: name one with make PYTHON=..." >&2
  exit 1
fi

identify='import sys; print(sys.base_prefix, sys.version)'
if [[ $("$python" -c "$identify") != "$(.venv/bin/python -c "$identify" 2>/dev/null)" ]]; then
  echo "Making .venv"
  "$python" -m venv --clear .venv
fi

stamp=.venv/installed-$group
if [[ ! $stamp -nt pyproject.toml ]]; then
  echo "Installing Python packages for: $group"
  .venv/bin/python -m pip install --quiet 'pip>=25.1' # The first with dependency groups.
  # Zono itself is built without isolation, to keep its build tree; its dependencies need it.
  dependencies='import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")'
  .venv/bin/python -m pip install --quiet --group "$group" -r <(.venv/bin/python -c "$dependencies")
  touch "$stamp"
fi

# A newer jaxlib may be installed for the tests, so the one that lends its headers lies apart.
headers=.venv/xla
if [[ $group == build && ! $headers/include -nt pyproject.toml ]]; then
  rm -rf $headers
  .venv/bin/python -m pip install --quiet --no-deps --python-version 3.12 --target $headers/wheel \
    "$(grep -o 'jaxlib==[0-9.]*' pyproject.toml)"
  mkdir -p $headers/include/xla
  mv $headers/wheel/jaxlib/include/xla/ffi $headers/include/xla
  rm -rf $headers/wheel
fi
