"""Reads what a run has left on disk, with stock SB3 only. The fixtures' expected values are read the same way."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
from stable_baselines3.common.save_util import load_from_zip_file

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"

# Another CPU's rounding moves a weight by about 1e-7 in these short runs. A lost part of a state moves one by 1e-3.
WEIGHT_TOLERANCE = 2e-5


def copy_fixture(name, destination=".", folder=FIXTURES):
    """Makes `destination` the working directory that the release left, and returns the fixture's `expected.json`."""
    shutil.copytree(folder / name, destination, dirs_exist_ok=True)
    return read_json(folder / name / "expected.json")


def read_json(path):
    return json.loads(Path(path).read_text())


def read_record(run):
    return read_json(Path(run, "run.json"))


def final_model(run):
    return Path(run, f"{read_record(run)['env']}.zip")


def final_weights(run):
    """All weights of the policy, target networks included, as one vector in the order of their names."""
    _, parameters, _ = load_from_zip_file(final_model(run), load_data=False, device="cpu")
    policy = parameters["policy"]
    return np.concatenate([policy[name].numpy().ravel() for name in sorted(policy)])


def final_counters(run):
    data, _, _ = load_from_zip_file(final_model(run), device="cpu")
    return {name: data[name] for name in ("num_timesteps", "_n_updates", "_episode_num")}


def episode_returns(run):
    """The returns of the training episodes, one env after another."""
    returns = []
    for path in sorted(Path(run).glob("*.monitor.csv")):
        table = path.read_text().splitlines()[1:]  # The first line is a JSON header.
        returns += [float(row["r"]) for row in csv.DictReader(table)]
    return returns


def evaluation_means(run):
    """From timesteps, as text since they are keys in JSON, to the mean return."""
    with np.load(Path(run, "evaluations.npz")) as evaluations:
        rows = zip(evaluations["timesteps"], evaluations["results"], strict=True)
        return {str(timesteps): float(returns.mean()) for timesteps, returns in rows}


def normalizer_moments(run):
    """The means and variances of the run's `VecNormalize`, as one vector. It is empty if there is none."""
    moments = []
    for path in Path(run).glob("*/vecnormalize.pkl"):
        normalizer = pickle.loads(path.read_bytes())
        for statistics in (normalizer.obs_rms, normalizer.ret_rms):
            moments += _numbers_in([statistics.mean, statistics.var])
    return moments


def first_actions(agent):
    """What an `api.Agent` does on the first observations of its own env, as one vector."""
    env = agent.make_env(n_envs=3, seed=0)
    actions, _ = agent.model.predict(env.reset(), deterministic=True)
    env.close()
    return _numbers_in(list(actions))


def _numbers_in(nested):
    if isinstance(nested, dict):
        nested = [nested[key] for key in sorted(nested)]
    if isinstance(nested, list | tuple):
        return [number for part in nested for number in _numbers_in(part)]
    return np.ravel(nested).astype(float).tolist()


def assert_weights_as_released(run, fixture_name, folder=FIXTURES):
    expected = np.load(folder / fixture_name / "expected_weights.npy")
    np.testing.assert_allclose(final_weights(run), expected, rtol=0, atol=WEIGHT_TOLERANCE)
