name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      # PyPI's torch for Linux brings gigabytes of CUDA libraries. scripts/setup.sh keeps the one that it finds in
      # .venv, and takes torch's dependencies from PyPI with everything else.
      - name: Install torch for the CPU
        run: |
          python -m venv .venv
          .venv/bin/pip install --no-deps --constraint constraints.txt \
            --index-url https://download.pytorch.org/whl/cpu torch
      - name: Lint, check types and test
        run: .ci/run
