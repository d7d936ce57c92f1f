"""Reads a run folder, ours or RL Baselines3 Zoo's."""

from rl_zoo.config.export import plain
from rl_zoo.config.roles import Role
from rl_zoo.config.spec import RunSpec, options_with_role
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import status_of
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.run_data import RunData
from rl_zoo.runs.source import code_versions
from rl_zoo.runs.zoo3_runs import read_zoo3_run

# The options that must agree for runs to be pooled, with their defaults. `RunData` has the algorithm, env and seed.
_COMPARED_OPTIONS = {
    name: plain(getattr(RunSpec, name))
    for name in options_with_role(Role.TASK, Role.LEARNING)
    if name not in ("algo", "env", "seed")
}
# These are saved as we resolved them, so a value other than the default does not show that the user asked for it.
_RESOLVED_OPTIONS = ("core", "env_groups")
_FREE_OPTIONS = (*options_with_role(Role.ROUNDING, Role.HARDWARE), "trained_agent")


def read_run(folder: RunFolder) -> RunData:
    """Read the settings and the status of the run in `folder`."""
    if not folder.record.exists():
        return read_zoo3_run(folder)
    record = RunRecord.read(folder.record)

    # An option that came with a later release than the run has its default.
    options = {name: record.settings.get(name, default) for name, default in _COMPARED_OPTIONS.items()}
    options["core"] = record.core
    options["warm_start"] = bool(record.parent_run)

    overridden = set(record.overridden)
    for name, default in _COMPARED_OPTIONS.items():
        if name not in _RESOLVED_OPTIONS and options[name] != default:
            overridden.add(name)
    if record.parent_run:
        overridden.add("warm_start")

    return RunData(
        folder=folder,
        algo=record.algo,
        env=record.env,
        seed=record.seed,
        status=status_of(folder, record),
        budget=record.total_timesteps,
        settings=record.settings["hp"] | options,
        overridden=overridden,
        free_options={name: record.requested.get(name, record.settings.get(name)) for name in _FREE_OPTIONS},
        swept=record.requested.keys() & _FREE_OPTIONS,
        hyperparams=record.settings["hp"],
        conf_file=record.settings.get("conf_file"),
        code=code_versions(record),
        record=record,
    )
