#!/usr/bin/env bash
# Sets up .venv with the development tools, and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh dev
# Where PYTHONDONTWRITEBYTECODE is set, as in many containers, each process of the tests would compile the package again.
.venv/bin/python -m compileall -q rl_zoo
.venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
