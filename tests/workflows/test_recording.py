"""Tests `record_video` and `record_training`, by decoding the videos that they write."""

import io
import itertools
import signal
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from rl_zoo import api
from rl_zoo.__main__ import main
from rl_zoo.config.spec import PlaySpec
from rl_zoo.errors import Stopped, WriteError
from rl_zoo.runs.folder import RunFolder
from rl_zoo.workflows.playing import frames as frame_tools
from rl_zoo.workflows.playing.frames import frame_of
from rl_zoo.workflows.playing.model_series import titled_models
from rl_zoo.workflows.playing.video import video_file

CAPTION_HEIGHT = 32


def train(env="toys:Clock-v0", algo="a2c", **options):
    defaults = {"n_timesteps": 10, "hyperparams": {"n_envs": 1}, "eval_episodes": 1, "num_threads": 1, "verbose": 0}
    return api.train(algo, env, **(defaults | options)).path


class Video(NamedTuple):
    fps: float
    size: tuple[int, int]  # Width and height.
    pixel_format: str
    frames: list[np.ndarray]


def decode(path):
    reader = imageio_ffmpeg.read_frames(str(path), output_params=["-fps_mode", "passthrough"])
    metadata = next(reader)
    width, height = metadata["size"]
    frames = [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]
    return Video(metadata["fps"], metadata["size"], metadata["pix_fmt"], frames)


def step_shown_on(frame):
    """Read the step count that `Clock-v0` draws as 16 stripes, the lowest bit first."""
    bits = np.asarray(frame)[-10, 4:128:8, 0] > 128
    return int((bits << np.arange(16)).sum())


@pytest.fixture(scope="module")
def clock_run(tmp_path_factory):
    """A run with checkpoints at 45 and 90 steps, a final and a best model."""
    return train(n_timesteps=100, save_freq=45, log_folder=tmp_path_factory.mktemp("logs"))


# One agent


@pytest.fixture(scope="module")
def clock_video(clock_run):
    """The path of 300 steps that were recorded with no display and no ffmpeg on the system."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PATH", "")
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
            monkeypatch.delenv(name, raising=False)
        main(["record_video", str(clock_run), "-n", "300", "--gif", "--no-render", "--num-threads", "1"])
    return clock_run / "videos/final-model-a2c-toys-Clock-v0-step-0-to-step-300.mp4"


def test_a_video_has_every_frame_once(clock_video):
    assert [step_shown_on(frame) for frame in decode(clock_video).frames] == list(range(1, 301))


def test_a_video_has_the_envs_speed_in_a_format_for_any_player(clock_video):
    video = decode(clock_video)
    assert video.fps == 25
    assert video.size == (130, 302)  # Both of the env's sizes are odd.
    assert video.pixel_format.startswith("yuv420p")


def test_a_gif_has_every_frame_once_at_the_envs_speed(clock_video):
    with Image.open(clock_video.with_suffix(".gif")) as gif:
        frames = ImageSequence.Iterator(gif)
        steps_and_milliseconds = [(step_shown_on(frame.convert("RGB")), frame.info["duration"]) for frame in frames]
    assert steps_and_milliseconds == [(step, 40) for step in range(1, 301)]


def test_a_recurrent_policy_is_recorded_on_several_envs(zoo):
    run = train(algo="ppo_lstm", hyperparams={"n_envs": 1, "n_steps": 10, "batch_size": 10, "n_epochs": 1})
    zoo("record_video -n 3 --n-envs 2 --load-best", run)
    (video,) = run.glob("videos/best-model-ppo_lstm-*")
    assert decode(video).size == (258, 302)


PRINT_PEAK_MEMORY = """
import resource, sys
from rl_zoo.record_video import record_video
for n_frames in ("1000", "10000"):
    record_video([sys.argv[1], "-n", n_frames, "-o", "out", "--verbose", "0"])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_memory_does_not_grow_with_a_videos_length(clock_run, python):
    short_peak, long_peak = map(int, python("-c", PRINT_PEAK_MEMORY, clock_run).stdout.split())
    assert long_peak < 1.1 * short_peak


# Atari


@pytest.fixture(scope="module")
def breakout_video(tmp_path_factory):
    """Five steps of four games."""
    run = train("Breakout-v5", eval_freq=-1, log_folder=tmp_path_factory.mktemp("logs"))
    main(["record_video", str(run), "-n", "5", "--n-envs", "4", "--num-threads", "1"])
    (path,) = run.glob("videos/*")
    return decode(path)


def test_atari_is_recorded_at_game_speed(breakout_video):
    assert breakout_video.fps == 15
    assert len(breakout_video.frames) == 5


def test_atari_games_are_tiled_at_twice_their_size(breakout_video):
    assert breakout_video.size == (2 * 2 * 160, 2 * 2 * 210)


def test_atari_is_recorded_in_colour(breakout_video):
    spread_of_channels = np.ptp(breakout_video.frames[0], axis=-1)
    assert spread_of_channels.max() > 100


def test_enlarged_pixels_stay_crisp(breakout_video):
    frame = breakout_video.frames[0].astype(int)
    differences_within_pixels = np.abs(frame[::2, ::2] - frame[1::2, 1::2])
    assert differences_within_pixels.mean() < 1


# All models of a run

# The best model is the final one, and so is not played again.
MODEL_VIDEOS = [
    f"{model}-a2c-toys-Clock-v0-step-0-to-step-7.mp4" for model in ("checkpoint-45", "checkpoint-90", "final-model")
]
OTHER_FILES = ("holiday.mp4", "final-model-other.mp4", "tmp.txt")


class TrainingVideos(NamedTuple):
    folder: Path
    printed_lines: list[str]


@pytest.fixture(scope="module")
def training_videos(clock_run, tmp_path_factory):
    """Seven steps of each model, recorded into a folder that had `OTHER_FILES`, each with its name as its content."""
    folder = tmp_path_factory.mktemp("training_videos") / "out"
    folder.mkdir()
    for name in OTHER_FILES:
        (folder / name).write_text(name)
    with chdir(folder.parent), redirect_stdout(io.StringIO()) as output:
        main(["record_training", str(clock_run), "-n", "7", "-g", "-o", "out", "--num-threads", "1"])
    return TrainingVideos(folder, output.getvalue().splitlines())


def test_a_runs_models_are_recorded_in_order(training_videos):
    assert training_videos.printed_lines[:3] == [f"Saved out/{name}" for name in MODEL_VIDEOS]


def test_record_training_adds_only_its_videos(training_videos):
    names = {path.name for path in training_videos.folder.iterdir()}
    assert names == {*MODEL_VIDEOS, "training.mp4", "training.gif", *OTHER_FILES}


def test_record_training_leaves_other_files_as_they_were(training_videos):
    for name in OTHER_FILES:
        assert (training_videos.folder / name).read_text() == name


def test_the_joined_video_has_the_frames_of_each_model(training_videos):
    frames = decode(training_videos.folder / "training.mp4").frames
    assert [step_shown_on(frame) for frame in frames] == list(range(1, 8)) * len(MODEL_VIDEOS)


def test_each_models_caption_starts_its_part_of_the_joined_video(training_videos):
    def grey_captions(name):
        frames = decode(training_videos.folder / name).frames
        return np.array([frame[:CAPTION_HEIGHT].mean(axis=-1) for frame in frames])

    joined_captions = grey_captions("training.mp4")
    for index, name in enumerate(MODEL_VIDEOS):
        first_caption = grey_captions(name)[0]
        distances = np.abs(joined_captions - first_caption).mean(axis=(1, 2))
        assert distances.argmin() == 7 * index


# Failures


def test_an_env_that_does_not_render_is_refused(refused):
    assert "cannot be recorded" in refused("record_video", train("Counter-v0"))


def test_record_training_refuses_to_play_a_single_model(clock_run, refused):
    assert "plays all of a run's models" in refused("record_training --load-best", clock_run)


def test_an_output_folder_that_is_a_file_is_refused(clock_run, refused):
    Path("file").touch()
    assert "--output-folder" in refused("record_video -o file", clock_run)


def test_a_failure_of_ffmpeg_leaves_only_the_earlier_file():
    Path("old.mp4").write_text("old")
    with pytest.raises(WriteError, match="ffmpeg said"), video_file(Path("old.mp4"), fps=-1) as video:
        video.add(np.zeros((4, 4, 3), np.uint8))
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("command", "whole_videos"),
    [
        ("record_video -n 20 --gif -o out", []),
        ("record_training -n 7 --gif -o out", MODEL_VIDEOS[:1]),
        ("push_to_hub -n 20 --episodes 1 --dry-run out", []),
    ],
)
def test_a_signal_in_mid_video_leaves_no_partial_file(clock_run, zoo, monkeypatch, command, whole_videos):
    render_frame = frame_tools.render_frame
    frame_numbers = itertools.count(1)

    def stop_at_frame_10(env):
        if next(frame_numbers) == 10:
            raise Stopped(signal.SIGTERM)
        return render_frame(env)

    monkeypatch.setattr(frame_tools, "render_frame", stop_at_frame_10)
    zoo(command, clock_run, status=128 + signal.SIGTERM)
    assert [path.name for path in Path().glob("out/*")] == whole_videos


def test_a_gif_keeps_pixels_whose_colour_changes_back():
    white = np.full((16, 16, 3), 255, np.uint8)
    pictures = [white.copy() for _ in range(4)]
    for index, picture in enumerate(pictures):
        picture[:, : 4 * (index % 3)] = (0, 0, 80 * index)
    with video_file(Path("bar.gif"), fps=10) as video:
        for picture in pictures:
            video.add(picture)
    np.testing.assert_array_equal(decode(Path("bar.gif")).frames, pictures)


def test_floats_from_0_to_1_are_not_black():
    assert frame_of([np.full((400, 2, 3), 0.5)])[0, 0].tolist() == [128, 128, 128]


def test_one_agent_is_played_once_and_only_a_finished_run_has_a_final_one(zoo):
    zoo("train -n 64 --save-freq 32 --eval-episodes 1 -params n_envs:1 n_steps:32 batch_size:32 learning_rate:0.01")
    run = RunFolder.at(Path("logs/ppo/CartPole-v1_1"))
    titles = ["Step 32", "Step 64", "Final and best, step 64"]
    assert list(titled_models(run, PlaySpec()).values()) == titles
    run.record.write_text(run.record.read_text().replace('"finished"', '"interrupted"'))
    assert list(titled_models(run, PlaySpec(checkpoints=("final", "32"))).values()) == ["Latest, step 64", "Step 32"]

    zoo("record_training -n 2 --checkpoints 6.4e1 best --width 200")
    assert np.shape(decode(run.videos / "training.mp4").frames)[::2] == (4, 200)
    assert "it has 32, 64" in zoo("record_training --checkpoints 5", status=2).err
