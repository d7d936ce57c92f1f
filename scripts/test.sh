#!/usr/bin/env bash
# Sets up .venv with the development tools, and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh dev
.venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
