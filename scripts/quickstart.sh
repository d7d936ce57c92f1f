#!/usr/bin/env bash
# Sets up .venv, trains PPO on Alien for a minute or two, and scores the best model.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
.venv/bin/python -m rl_zoo.train experiment=quickstart
.venv/bin/python -m rl_zoo.evaluate --algo ppo --env Alien-v5 --load-best --episodes 5 --n-envs 5
