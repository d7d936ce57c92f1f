"""Runs an ONNX file in onnxruntime, and refuses it unless it acts as the agent did."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from rl_zoo.errors import TrainingError
from rl_zoo.workflows.exporting.examples import Example

_BATCH_SIZE = 64
# Two runtimes add in different orders. This is as a share of the largest value that the output has had, or of 1.
_TOLERANCE = 1e-4
# For that reason too, a choice between two all but equally likely actions may fall the other way.
_SHARE_OF_TIES = 0.002


def compare(path: Path, examples: Sequence[Example]) -> str:
    """Return how closely the file at `path` gives the outputs of `examples`, or raise if it does not."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    # The first is run alone, so that a graph which has the size of a batch built in is found out.
    batches = [examples[:1], *(examples[start : start + _BATCH_SIZE] for start in range(1, len(examples), _BATCH_SIZE))]
    results = [_run(session, batch) for batch in batches]

    largest_error = 0.0
    n_ties = 0
    for index, output in enumerate(session.get_outputs()):
        actual = np.concatenate([result[index] for result in results])
        expected = np.stack([example.outputs[output.name] for example in examples])
        errors = np.abs(actual.astype(float) - expected).reshape(len(examples), -1).max(axis=1)
        is_choice = actual.dtype.kind != "f"
        tolerance = 0 if is_choice else _TOLERANCE * max(1, np.abs(expected).max())
        n_wrong = int(np.count_nonzero(~(errors <= tolerance)))  # NaN is wrong too.
        if n_wrong > (_SHARE_OF_TIES * len(examples) if is_choice else 0):
            raise TrainingError(
                f"the graph's {output.name} differs from the agent's on {n_wrong:,} of {len(examples):,} observations, "
                f"by up to {errors.max():.3g}, so no file was written; a policy must not draw random numbers, keep "
                "state of its own or change actions in `predict`"
            )
        n_ties += n_wrong
        if not is_choice:
            largest_error = max(largest_error, errors.max())

    verdict = f"onnxruntime gives the agent's actions on {len(examples):,} observations"
    if largest_error:
        verdict += f", to within {largest_error:.0e}"
    if n_ties:
        verdict += f", except for {n_ties} where rounding may have decided"
    return verdict


def _run(session: onnxruntime.InferenceSession, batch: Sequence[Example]) -> list[np.ndarray]:
    names = [each_input.name for each_input in session.get_inputs()]
    return session.run(None, {name: np.stack([example.inputs[name] for example in batch]) for name in names})
