"""`progress.csv` and `log.txt` keep what was logged, stay small, and are cut back on resume."""

from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rl_zoo.runs.message_log import MessageLog, last_lines
from rl_zoo.runs.progress import STEP_COLUMN, ProgressFile, read_progress

PATH = Path("progress.csv")


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b,c", 'é"']), st.floats(width=32, allow_nan=False), min_size=1)))
def test_every_value_comes_back_under_its_name(dumps):
    file = ProgressFile(PATH, budget=100, timesteps=0)
    for step, scalars in enumerate(dumps):
        file.add(step, scalars)
    rows = read_progress(PATH).to_dict("records")
    assert [row[STEP_COLUMN] for row in rows] == list(range(len(dumps)))
    for row, scalars in zip(rows, dumps, strict=True):
        assert {key for key, value in row.items() if not np.isnan(float(value))} == {STEP_COLUMN, *scalars}
        np.testing.assert_allclose([float(row[key]) for key in scalars], list(scalars.values()), rtol=1e-7)


def test_a_long_run_is_thinned_but_keeps_evaluations_and_rare_scalars():
    file = ProgressFile(PATH, budget=10_000_000, timesteps=0)
    for step in range(256, 10_000_000, 256):
        file.add(step, {"train/loss": 1 / step} | ({"rare": 7} if step == 2560 else {}))
        if step == 5120:
            file.add(step, {"eval/mean_reward": 3})
    file.flush()
    table = read_progress(PATH).set_index(STEP_COLUMN)
    assert len(table) < 5010
    assert table.index[-1] == step
    assert table["rare"].dropna().to_dict() == {4096: 7}
    assert table["eval/mean_reward"].dropna().to_dict() == {5120: 3}


def test_resuming_drops_later_rows_and_one_that_was_cut_short():
    file = ProgressFile(PATH, budget=100, timesteps=0)
    for step in (10, 20, 30):
        file.add(step, {"a": step})
    PATH.write_text(PATH.read_text() + "4")
    assert len(read_progress(PATH)) == 3
    ProgressFile(PATH, budget=100, timesteps=20).add(30, {"b": 1})
    assert PATH.read_text() == f"{STEP_COLUMN},a,b\n10,10,\n20,20,\n30,,1\n"


def test_the_log_holds_early_messages_and_is_cut_back_by_step():
    path = Path("log.txt")
    steps = iter([0, 1000, 2000, 0])
    log = MessageLog()
    log.add("before the folder")
    log.open(path, 0, lambda: next(steps))
    log.add("two\nlines")
    log.add("lost work")
    resumed = MessageLog()
    resumed.open(path, 1000, lambda: next(steps))
    resumed.add("again")
    assert [line[20:].split(maxsplit=1) for line in last_lines(path, 10)] == [
        ["0", "before the folder"],
        ["1,000", "two"],
        ["1,000", "lines"],
        ["1,000", "again"],
    ]
