name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian 12 has the versions of clang-format and clang-tidy that the checks name.
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4

      # Compiling needs no GPU. The tests that need one skip.
      - name: Install the CUDA compiler
        run: |
          curl -fsSLO --output-dir /tmp https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i /tmp/cuda-keyring_1.1-1_all.deb
          apt-get update -qq
          apt-get install -qq --yes --no-install-recommends \
            cuda-nvcc-13-0 cuda-cudart-dev-13-0 cuda-cccl-13-0 cuda-nvrtc-dev-13-0 cuda-nvtx-13-0
          echo /usr/local/cuda-13.0/bin >>"$GITHUB_PATH"

      - run: .ci/run
