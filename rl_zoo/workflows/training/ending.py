"""However learning ends, keeps the weights if they are sound, and records how it ended."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rl_zoo.errors import CalledOffError, TrainingError, describe
from rl_zoo.saving.model_file import check_weights
from rl_zoo.workflows.training.resume_callback import SaveStateCallback
from rl_zoo.workflows.training.run_callback import RunCallback


def learn_and_finish(learn: Callable[[], None], run: RunCallback, states: SaveStateCallback) -> None:
    """Call `learn`, and then save and evaluate. An error or a signal is raised again, with notes on what is left."""
    timesteps_on_disk = states.saved_timesteps or 0
    try:
        _learn_and_name_the_first_cause(learn, run)
        run.stop.cancel_deadline()
        run.save_final()
        timesteps_on_disk = run.model.num_timesteps
        states.save_last_state()
        run.save_replay_buffer()
        run.evaluate_final()
        run.close_record("finished")
    except BaseException as error:
        run.stop.cancel_deadline()
        if run.model.num_timesteps > timesteps_on_disk and not run.stop.is_urgent:
            with _noting_failure(error, "No final model"):
                run.save_final()
                with _noting_failure(error, "No replay buffer"):
                    run.save_replay_buffer()
        # Asked first: in a closed record, a final model counts as the newest even if an earlier stop left it.
        newest_model = run.folder.newest_model()
        was_interrupted = isinstance(error, KeyboardInterrupt | CalledOffError)
        with _noting_failure(error, "`rl_zoo runs` will list this run as died"):
            run.close_record("interrupted" if was_interrupted else "failed", describe(error))
        _note_what_is_left(error, newest_model, run, states)
        raise


def _learn_and_name_the_first_cause(learn: Callable[[], None], run: RunCallback) -> None:
    try:
        learn()
    except Exception:
        run.stop.check()  # A signal to the whole process group may show up first as a dead simulator.
        check_weights(run.model)  # NaN there shows up first as an error in torch or in the env.
        raise


@contextmanager
def _noting_failure(first_cause: BaseException, consequence: str) -> Iterator[None]:
    """Make a failure to save a mere note on `first_cause`, which it would otherwise hide."""
    try:
        yield
    except (TrainingError, OSError) as failure:
        if describe(failure) != describe(first_cause):
            first_cause.add_note(f"{consequence}: {describe(failure)}")


def _note_what_is_left(
    error: BaseException, newest_model: Path | None, run: RunCallback, states: SaveStateCallback
) -> None:
    if newest_model:
        error.add_note(f"The last good model is {newest_model}")
    if states.saved_timesteps is not None:
        command = _resume_command(run.folder.path, run.record.ranks)
        error.add_note(f"To resume from step {states.saved_timesteps:,}: {command}")


def _resume_command(folder: Path, n_ranks: int) -> str:
    starter = ["python"]
    if n_ranks > 1:
        starter = ["torchrun", "--standalone", f"--nproc-per-node={n_ranks}"]
    return shlex.join([*starter, "-m", "rl_zoo.train", "--resume", str(folder)])
