from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from rl_zoo import api
from rl_zoo.errors import WriteError
from rl_zoo.workflows.playing.video import video_file


def train(env="toys:Clock-v0", algo="a2c", **options):
    options = {"n_timesteps": 10, "hyperparams": {"n_envs": 1}, "eval_episodes": 1, "verbose": 0, **options}
    return api.train(algo, env, **options).path


def decode(path):
    reader = imageio_ffmpeg.read_frames(str(path), output_params=["-fps_mode", "passthrough"])
    about = next(reader)
    return about, [np.frombuffer(frame, np.uint8).reshape(*about["size"][::-1], 3) for frame in reader]


def shown(frame):
    """The number on a frame of `Clock-v0`."""
    return int(((np.asarray(frame)[-10, 4:128:8, 0] > 128) << np.arange(16)).sum())


def test_every_frame_is_there_once_with_no_display_and_no_system_ffmpeg(zoo, monkeypatch):
    run = train()
    monkeypatch.setenv("PATH", "")
    zoo("record_video -n 300 --gif --no-render", run)
    path = run / "videos/final-model-a2c-toys-Clock-v0-step-0-to-step-300.mp4"
    about, frames = decode(path)
    assert (about["fps"], about["size"], about["pix_fmt"][:7]) == (25, (130, 302), "yuv420p")
    assert [shown(frame) for frame in frames] == list(range(1, 301))
    with Image.open(path.with_suffix(".gif")) as gif:
        seen = [(shown(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]
    assert seen == [(number, 40) for number in range(1, 301)]


def test_a_runs_models_are_joined_in_order_with_captions_and_other_files_stay(zoo):
    run = train(n_timesteps=100, save_freq=45)
    Path("out").mkdir()
    others = {Path("out", name): name for name in ("holiday.mp4", "final-model-other.mp4", "tmp.txt")}
    for path, text in others.items():
        path.write_text(text)
    out = zoo("record_training -n 7 -g -o out", run).out
    names = [f"{kind}-a2c-toys-Clock-v0-step-0-to-step-7.mp4" for kind in ("checkpoint-45", "checkpoint-90")]
    names += [names[0].replace("checkpoint-45", kind) for kind in ("final-model", "best-model")]
    assert [line.removeprefix("Saved out/") for line in out.splitlines()[:4]] == names
    assert {path.name for path in Path("out").iterdir()} == {*names, "training.mp4", "training.gif", *others.values()}
    assert all(path.read_text() == text for path, text in others.items())

    joined = decode("out/training.mp4")[1]
    assert [shown(frame) for frame in joined] == list(range(1, 8)) * 4
    captions = np.array([frame[:32].mean(-1) for frame in joined])
    for part, name in enumerate(names):
        own = decode(Path("out", name))[1][0][:32].mean(-1)
        assert np.abs(captions - own).mean((1, 2)).argmin() == 7 * part


def test_atari_is_in_colour_crisp_tiled_and_at_game_speed(zoo):
    run = train("Breakout-v5", eval_freq=-1)
    zoo("record_video -n 5 --n-envs 4 -o out", run)
    about, frames = decode(next(Path("out").iterdir()))
    assert (about["fps"], about["size"], len(frames)) == (15, (640, 840), 5)
    frame = frames[0].astype(int)
    assert np.ptp(frame, axis=-1).max() > 100 and np.abs(frame[::2, ::2] - frame[1::2, 1::2]).mean() < 1


def test_a_recurrent_policy_with_several_envs(zoo):
    run = train(algo="ppo_lstm", hyperparams={"n_envs": 1, "n_steps": 10, "batch_size": 10, "n_epochs": 1})
    zoo("record_video -n 3 --n-envs 2 --load-best", run)
    assert decode(next(run.glob("videos/best-model-ppo_lstm-*")))[0]["size"] == (258, 302)


def test_what_cannot_be_recorded_is_refused(refused):
    assert "cannot be recorded" in refused("record_video", train("Counter-v0"))
    assert "plays all of a run's models" in refused("record_training --load-best", run := train())
    Path("file").touch()
    assert "--output-folder" in refused("record_video -o file", run)


def test_a_failure_of_ffmpeg_is_reported_and_the_earlier_file_stays():
    Path("old.mp4").write_text("old")
    with pytest.raises(WriteError, match="ffmpeg said"), video_file(Path("old.mp4"), rate=-1) as add:
        add(np.zeros((4, 4, 3), np.uint8))
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


PEAKS = """
import resource, sys
from rl_zoo.record_video import record_video
for frames in ("1000", "10000"):
    record_video([sys.argv[1], "-n", frames, "--verbose", "0"])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_memory_is_flat(python):
    short, long = map(int, python("-c", PEAKS, train()).stdout.split())
    assert long < 1.1 * short
