#!/usr/bin/env bash
# Makes .venv and installs rl_zoo into it at the pinned versions. Does nothing if that is done already.
#   scripts/setup.sh [EXTRAS]      for example: scripts/setup.sh box2d,mujoco
# PYTHON chooses the interpreter.
# TORCH_INDEX chooses the build of torch, and .venv remembers it. PyPI's for Linux is for CUDA 13, and weighs gigabytes.
#   https://download.pytorch.org/whl/cpu      for a machine without a GPU
#   https://download.pytorch.org/whl/cu126    for a GPU or a driver that is too old for CUDA 13
set -euo pipefail
cd "$(dirname "$0")/.."

extras=${1:-}
stamp=".venv/.installed-${extras:-base}"
wanted=$(cat pyproject.toml constraints.txt | cksum)
last_index=$(cat .venv/.torch-index 2>/dev/null || true)
index=${TORCH_INDEX:-$last_index}
[ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && [ "$index" = "$last_index" ] && exit 0

if [ ! -x .venv/bin/pip ]; then
  python=${PYTHON:-python3}
  "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || {
    echo "rl_zoo needs Python 3.11 to 3.13; choose one with PYTHON=python3.12" >&2
    exit 2
  }
  "$python" -m venv .venv
fi

install_pinned() {
  .venv/bin/python -m pip install --quiet --constraint constraints.txt "$@"
}

echo "Installing rl_zoo${extras:+[$extras]} into .venv; the first time takes a few minutes." >&2
if [ -n "$index" ]; then
  # Torch's indexes lack the pinned versions of its dependencies, so those come from PyPI with the rest.
  options=(--no-deps --index-url "$index")
  if [ "$index" != "$last_index" ]; then
    # Every build of torch satisfies the pin, so pip would keep the one that it finds.
    options+=(--force-reinstall)
    # The new build has other dependencies, so no earlier installation counts as complete.
    rm -f .venv/.installed-*
  fi
  install_pinned "${options[@]}" torch || {
    echo "torch could not be installed from TORCH_INDEX; https://pytorch.org/get-started/locally/ lists the indexes" >&2
    exit 1
  }
  echo "$index" > .venv/.torch-index
fi
install_pinned --editable ".${extras:+[$extras]}"
echo "$wanted" > "$stamp"
