#!/usr/bin/env bash
# Runs the C++ tests with clang and libc++, and for aarch64 under QEMU.
set -euo pipefail
cd "$(dirname "$0")/.."

# check NAME CMAKE_ARGUMENT...
check() {
  local tree=$PWD/build/$1
  # The system's GoogleTest is built for the system's processor and standard library.
  cmake -S /usr/src/googletest -B "$tree/gtest" -G Ninja -DBUILD_GMOCK=OFF \
    -DCMAKE_INSTALL_PREFIX="$tree/gtest/installed" -DCMAKE_INSTALL_LIBDIR=lib "${@:2}" >/dev/null
  cmake --build "$tree/gtest" --target install >/dev/null
  # A precompiled header would hide a missing include.
  cmake --preset cpu -B "$tree" -DGTest_DIR="$tree/gtest/installed/lib/cmake/GTest" \
    -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON "${@:2}" >/dev/null
  cmake --build "$tree" -- --quiet
  ctest --test-dir "$tree" --output-on-failure
}

# Debian 12 pairs libc++ 22's headers with the shared library of 19, so one is made from its archive.
runtime=$PWD/build/clang/runtime
mkdir -p "$runtime"
clang++-22 -shared -nostdlib++ -o "$runtime/libc++.so" \
  -Wl,--whole-archive /usr/lib/llvm-22/lib/libc++.a -Wl,--no-whole-archive
linking="-L$runtime -Wl,-rpath,$runtime"
CC=clang-22 CXX=clang++-22 check clang -DCMAKE_CXX_FLAGS=-stdlib=libc++ \
  -DCMAKE_EXE_LINKER_FLAGS="$linking" -DCMAKE_SHARED_LINKER_FLAGS="$linking"

# The tests compile their objectives with $CXX.
CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ check aarch64 \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64
