#!/usr/bin/env bash
# Makes .venv and installs rl_zoo into it at the pinned versions. Does nothing if that is done already.
#   scripts/setup.sh [EXTRAS]      for example: scripts/setup.sh box2d,mujoco
# PYTHON chooses the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."

extras=${1:-}
stamp=".venv/.installed-${extras:-base}"
wanted=$(cat pyproject.toml constraints.txt | cksum)
[ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && exit 0

if [ ! -x .venv/bin/pip ]; then
  python=${PYTHON:-python3}
  "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || {
    echo "rl_zoo needs Python 3.11 to 3.13; choose one with PYTHON=python3.12" >&2
    exit 2
  }
  "$python" -m venv .venv
fi
echo "Installing rl_zoo${extras:+[$extras]} into .venv; the first time takes a few minutes." >&2
.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".${extras:+[$extras]}"
echo "$wanted" > "$stamp"
