"""Each of these agents would leave a file named `marker`, if its code ran."""

import base64
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import torch
import toys
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from rigs import rewrite

from rl_zoo import api
from rl_zoo.errors import InputError
from rl_zoo.runs import safe_zip as archives
from rl_zoo.saving.pickles import read_inert, to_data

RUN = Path("logs/dqn/CartPole-v1_1")
MODEL, CONFIG = RUN / "CartPole-v1.zip", RUN / "CartPole-v1/config.yml"
MARKING = "open('marker', 'w').close()\nimport gymnasium\nclass Wrapper(gymnasium.Wrapper): pass\n"


class Payload:
    def __reduce__(self):
        return exec, ("open('marker', 'w').close()",)


@pytest.fixture(autouse=True)
def agent(isolated):
    """In RL Zoo's layout."""
    CONFIG.parent.mkdir(parents=True)
    stable_baselines3.DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save(MODEL)
    configure()
    yield
    assert not Path("marker").exists()
    sys.modules.pop("marking", None)


def configure(flags=None, downloaded=False, **entry):
    CONFIG.write_text(yaml.safe_dump({"policy": "MlpPolicy", "n_timesteps": 4, **entry}))
    CONFIG.with_name("args.yml").write_text(yaml.safe_dump(flags or {}))
    if downloaded:
        CONFIG.with_name("downloaded.json").write_text("{}")


def plant(key, content):
    def change(members):
        item = {":serialized:": base64.b64encode(content).decode()}
        members["data"] = json.dumps(json.loads(members["data"]) | {key: item})

    rewrite(MODEL, change)


@pytest.fixture
def stopped(refused):
    def check(name, commands=("evaluate", "train -i")):
        for command in commands:
            message = refused(command, RUN)
            assert name in message and "--trust-code" in message

    return check


@pytest.mark.parametrize("key", ["lr_schedule", "_last_obs", "exploration_schedule", "predict", "env"])
def test_pickles_that_playing_does_not_need_are_never_read(key, zoo):
    plant(key, pickle.dumps(Payload()))
    assert "Result: " in zoo("evaluate --episodes 1", RUN).out


@pytest.mark.parametrize("key", ["policy_class", "policy_kwargs", "observation_space"])
def test_a_call_in_the_model_file(key, stopped):
    plant(key, pickle.dumps({"x": Payload()}))
    stopped("builtins.exec", ["evaluate"])


@pytest.mark.parametrize(
    ("key", "value", "name"),
    [("policy_class", print, "builtins.print"), ("policy_kwargs", {"activation_fn": Path}, "pathlib")],
)
def test_a_name_of_the_wrong_kind_in_the_model_file(key, value, name, stopped):
    plant(key, pickle.dumps(value))
    stopped(name, ["evaluate"])


def test_a_call_among_the_tensors(stopped):
    torch.save(Payload(), content := io.BytesIO())
    rewrite(MODEL, lambda members: members.update({"policy.pth": content.getvalue()}))
    stopped("exec")


def test_a_call_in_the_statistics_or_the_replay_buffer(stopped):
    (RUN / "replay_buffer.pkl").write_bytes(pickle.dumps(Payload()))
    stopped("builtins.exec", ["train -i"])
    configure(normalize=True)
    CONFIG.with_name("vecnormalize.pkl").write_bytes(pickle.dumps(Payload()))
    stopped("builtins.exec")


def test_a_call_in_the_config(stopped, refused):
    CONFIG.write_text("policy: !!python/object/apply:builtins.open [marker, w]")
    stopped("builtins.open")
    configure(env_kwargs="open('marker', 'w')")
    assert refused("evaluate", RUN)


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ({"env_wrapper": "builtins.print"}, "builtins.print"),
        ({"vec_env_wrapper": "gymnasium.wrappers.FlattenObservation"}, "FlattenObservation"),
        ({"env_wrapper": [{"gymnasium.wrappers.TransformReward": {"func": "os.mkdir"}}]}, "os.mkdir"),
    ],
)
@pytest.mark.parametrize("downloaded", [False, True])
def test_a_name_of_the_wrong_kind_in_the_config(entry, name, downloaded, stopped):
    configure(downloaded=downloaded, **entry)
    stopped(name)


@pytest.mark.parametrize(
    "settings",
    [
        {"env_wrapper": "marking.Wrapper"},
        {"flags": {"gym_packages": ["marking"]}},
        {"flags": {"env": "marking:CartPole-v1"}},
        {"env_wrapper": [{"gymnasium.wrappers.TransformReward": {"func": "marking.Wrapper"}}]},
    ],
)
def test_a_module_is_for_local_agents_and_never_from_their_own_folder(settings, stopped, zoo, monkeypatch):
    (RUN / "marking.py").write_text(MARKING)
    monkeypatch.syspath_prepend(RUN)
    configure(**settings)
    stopped("names marking, which lies in the agent's own folder")

    Path("installed").mkdir()
    (RUN / "marking.py").rename("installed/marking.py")
    monkeypatch.syspath_prepend("installed")
    configure(downloaded=True, **settings)
    stopped("which a downloaded agent may not")
    if "func" not in str(settings):
        zoo("evaluate --episodes 1 --trust-code", RUN)
        Path("marker").unlink()
        CONFIG.with_name("downloaded.json").unlink()
        zoo("evaluate --episodes 1", RUN)


@pytest.mark.parametrize(
    ("wrapper", "name"),
    [
        ({"gymnasium.wrappers.RecordVideo": {"video_folder": "marker"}}, "may write files"),
        ({"rl_zoo.__main__.main": {}}, "rl_zoo.__main__"),
        ({"torch.sys.modules": {}}, "torch.sys.modules"),
    ],
)
def test_what_a_download_may_not_take_from_the_allowed_packages(wrapper, name, refused):
    configure(downloaded=True, env_wrapper=[wrapper])
    assert name in refused("evaluate", RUN)


def test_a_class_that_was_pickled_whole_needs_trust():
    class Local(stable_baselines3.common.torch_layers.NatureCNN):
        pass

    hyperparams = {"policy": "CnnPolicy", "policy_kwargs": {"features_extractor_class": Local}}
    options = {"env_kwargs": {"observations": "image"}, "n_timesteps": 5, "eval_freq": -1, "verbose": 0}
    run = api.train("a2c", "Noise-v0", hyperparams=hyperparams, **options)
    with pytest.raises(InputError, match=r"policy_kwargs: holds a pickled function or class.*--trust-code"):
        api.load_agent(run)
    assert type(api.load_agent(run, trust_code=True).model.policy.features_extractor).__name__ == "Local"


def test_an_archive_beyond_the_limit_is_refused_before_it_is_read(refused, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1 << 20)
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", bytes(3 << 20))
    rewrite(MODEL, lambda members: members.update({"policy.pth": bomb.getvalue()}))
    assert "policy.pth: it unpacks to 3 MB, and the limit is 1 MB" in refused("evaluate", RUN)
    MODEL.write_bytes(bomb.getvalue())
    assert "it unpacks to 3 MB" in refused("evaluate", RUN)


@given(
    arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes(), arrays.array_shapes()),
    st.integers(3, 5),
)
def test_arrays_read_as_pickle_reads_them(array, protocol):
    value = {"c": array, "f": array.T, "scalar": [array.flat[0]]}
    np.testing.assert_equal(to_data(read_inert(pickle.dumps(value, protocol))), value)


def test_spaces_read_as_pickle_reads_them():
    for space in [*toys.OBSERVATIONS.values(), *(space for name, space in toys.ACTIONS.items() if name != "text")]:
        space.seed(0)
        assert repr(to_data(read_inert(pickle.dumps(space)))) == repr(space)
