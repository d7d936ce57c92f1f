"""A saved agent is data. Most agents here would leave a file named `marker` if their code ran, and none may."""

import base64
import io
import json
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import stable_baselines3
import torch
import yaml
from rigs import rewrite
from stable_baselines3.common.torch_layers import NatureCNN

from rl_zoo import api
from rl_zoo.errors import InputError
from rl_zoo.runs import safe_zip

RUN = Path("logs/dqn/CartPole-v1_1")
MODEL = RUN / "CartPole-v1.zip"
CONFIG = RUN / "CartPole-v1/config.yml"

MARKER = Path("marker")
MARKING_MODULE = "open('marker', 'w').close()\nimport gymnasium\nclass Wrapper(gymnasium.Wrapper): pass\n"

# The ways for an agent to name the module `marking`, as arguments of `configure`.
USES_OF_THE_MODULE = {
    "wrapper": {"env_wrapper": "marking.Wrapper"},
    "package": {"flags": {"gym_packages": ["marking"]}},
    "env id": {"flags": {"env": "marking:CartPole-v1"}},
    "argument": {"env_wrapper": [{"gymnasium.wrappers.TransformReward": {"func": "marking.Wrapper"}}]},
}
USES_THAT_CAN_PLAY = ["wrapper", "package", "env id"]


class MarkingPickle:
    """Unpickling this leaves the marker."""

    def __reduce__(self):
        return exec, ("open('marker', 'w').close()",)


@pytest.fixture(scope="module")
def harmless_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / MODEL.name
    stable_baselines3.DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save(path)
    return path


@pytest.fixture(autouse=True)
def agent(isolated, harmless_model):
    """Lays out a harmless agent of RL Zoo for the test to change, and checks afterwards that no code of it ran."""
    CONFIG.parent.mkdir(parents=True)
    shutil.copyfile(harmless_model, MODEL)
    configure()
    yield
    sys.modules.pop("marking", None)
    assert not MARKER.exists()


@pytest.fixture
def assert_needs_trust(refused):
    """Checks that each of `commands` refuses the agent with `message`, and points to --trust-code."""

    def check(message, commands=("evaluate", "train -i")):
        for command in commands:
            error = refused(command, RUN)
            assert message in error
            assert "--trust-code" in error

    return check


def configure(flags=None, downloaded=False, **hyperparams):
    """Write the agent's `config.yml` and `args.yml`."""
    CONFIG.write_text(yaml.safe_dump({"policy": "MlpPolicy", "n_timesteps": 4, **hyperparams}))
    CONFIG.with_name("args.yml").write_text(yaml.safe_dump(flags or {}))
    if downloaded:
        CONFIG.with_name("downloaded.json").write_text("{}")


def replace_attribute(name, value):
    """Put `value` into the model file, pickled as SB3 pickles an attribute."""
    replace_pickle(name, pickle.dumps(value))


def replace_pickle(name, content):
    def change(members):
        attributes = json.loads(members["data"])
        attributes[name] = {":serialized:": base64.b64encode(content).decode()}
        members["data"] = json.dumps(attributes)

    rewrite(MODEL, change)


def replace_policy_weights(content):
    rewrite(MODEL, lambda members: members.update({"policy.pth": content}))


def put_marking_module_in(folder, monkeypatch):
    folder.mkdir(exist_ok=True)
    (folder / "marking.py").write_text(MARKING_MODULE)
    monkeypatch.syspath_prepend(folder)


@pytest.mark.parametrize("attribute", ["lr_schedule", "_last_obs", "exploration_schedule", "predict", "env"])
def test_pickles_that_playing_does_not_need_are_never_read(attribute, zoo):
    replace_attribute(attribute, MarkingPickle())
    assert "Result: " in zoo("evaluate --episodes 1", RUN).out


@pytest.mark.parametrize("attribute", ["policy_class", "policy_kwargs", "observation_space"])
def test_a_call_in_the_model_file_is_refused(attribute, assert_needs_trust):
    replace_attribute(attribute, {"x": MarkingPickle()})
    assert_needs_trust("builtins.exec", commands=["evaluate"])


@pytest.mark.parametrize(
    ("attribute", "value", "name"),
    [("policy_class", print, "builtins.print"), ("policy_kwargs", {"activation_fn": Path}, "pathlib")],
)
def test_a_name_of_the_wrong_kind_in_the_model_file_is_refused(attribute, value, name, assert_needs_trust):
    replace_attribute(attribute, value)
    assert_needs_trust(name, commands=["evaluate"])


def test_a_call_among_the_tensors_is_refused(assert_needs_trust):
    content = io.BytesIO()
    torch.save(MarkingPickle(), content)
    replace_policy_weights(content.getvalue())
    assert_needs_trust("exec")


def test_a_call_in_the_replay_buffer_is_refused(assert_needs_trust):
    (RUN / "replay_buffer.pkl").write_bytes(pickle.dumps(MarkingPickle()))
    assert_needs_trust("builtins.exec", commands=["train -i"])


def test_a_call_in_the_statistics_is_refused(assert_needs_trust):
    configure(normalize=True)
    CONFIG.with_name("vecnormalize.pkl").write_bytes(pickle.dumps(MarkingPickle()))
    assert_needs_trust("builtins.exec")


def test_a_call_in_a_yaml_tag_is_refused(assert_needs_trust):
    CONFIG.write_text("policy: !!python/object/apply:builtins.open [marker, w]")
    assert_needs_trust("builtins.open")


def test_a_string_that_rl_zoo_would_evaluate_is_refused(refused):
    configure(env_kwargs="open('marker', 'w')")
    refused("evaluate", RUN)


@pytest.mark.parametrize(
    ("hyperparams", "name"),
    [
        ({"env_wrapper": "builtins.print"}, "builtins.print"),
        ({"vec_env_wrapper": "gymnasium.wrappers.FlattenObservation"}, "FlattenObservation"),
        ({"env_wrapper": [{"gymnasium.wrappers.TransformReward": {"func": "os.mkdir"}}]}, "os.mkdir"),
    ],
)
@pytest.mark.parametrize("downloaded", [False, True])
def test_a_name_of_the_wrong_kind_in_the_config_is_refused(hyperparams, name, downloaded, assert_needs_trust):
    configure(downloaded=downloaded, **hyperparams)
    assert_needs_trust(name)


@pytest.mark.parametrize("use", USES_OF_THE_MODULE)
def test_a_module_in_the_agents_own_folder_is_refused(use, assert_needs_trust, monkeypatch):
    put_marking_module_in(RUN, monkeypatch)
    configure(**USES_OF_THE_MODULE[use])
    assert_needs_trust("names marking, which lies in the agent's own folder")


@pytest.mark.parametrize("use", USES_OF_THE_MODULE)
def test_a_download_may_not_name_an_installed_module(use, assert_needs_trust, monkeypatch):
    put_marking_module_in(Path("installed"), monkeypatch)
    configure(downloaded=True, **USES_OF_THE_MODULE[use])
    assert_needs_trust("which a downloaded agent may not")


@pytest.mark.parametrize("use", USES_THAT_CAN_PLAY)
def test_a_trusted_download_may_name_an_installed_module(use, zoo, monkeypatch):
    put_marking_module_in(Path("installed"), monkeypatch)
    configure(downloaded=True, **USES_OF_THE_MODULE[use])
    zoo("evaluate --episodes 1 --trust-code", RUN)
    MARKER.unlink()  # This raises unless the module was imported.


@pytest.mark.parametrize("use", USES_THAT_CAN_PLAY)
def test_a_local_agent_may_name_an_installed_module(use, zoo, monkeypatch):
    put_marking_module_in(Path("installed"), monkeypatch)
    configure(**USES_OF_THE_MODULE[use])
    zoo("evaluate --episodes 1", RUN)
    MARKER.unlink()  # This raises unless the module was imported.


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ({"gymnasium.wrappers.RecordVideo": {"video_folder": "marker"}}, "may write files"),
        ({"rl_zoo.__main__.main": {}}, "rl_zoo.__main__"),
        ({"torch.sys.modules": {}}, "torch.sys.modules"),
    ],
)
def test_a_download_may_not_take_everything_from_the_allowed_packages(wrapper, message, refused):
    configure(downloaded=True, env_wrapper=[wrapper])
    assert message in refused("evaluate", RUN)


@pytest.mark.parametrize("module", ["marking.__main__", "marking.__main__:Wrapper"])
def test_a_packages_main_module_is_refused_in_either_spelling(module, assert_needs_trust, monkeypatch):
    package = Path("installed/marking")
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text(MARKING_MODULE)
    monkeypatch.syspath_prepend(package.parent)
    # This pickle only names an attribute of the module. `pkgutil` reads a colon as the end of the module's name.
    replace_pickle("policy_class", pickle.GLOBAL + f"{module}\nname\n".encode() + pickle.STOP)
    assert_needs_trust("marking.__main__", commands=["evaluate"])


@pytest.fixture(scope="module")
def run_with_a_pickled_class(tmp_path_factory):
    """A run whose features extractor has no importable name, so that SB3 pickles its code."""

    class LocalCnn(NatureCNN):
        pass

    return api.train(
        "a2c",
        "Noise-v0",
        hyperparams={"policy": "CnnPolicy", "policy_kwargs": {"features_extractor_class": LocalCnn}},
        env_kwargs={"observations": "image"},
        n_timesteps=5,
        eval_freq=-1,
        log_folder=tmp_path_factory.mktemp("logs"),
        num_threads=1,
        verbose=0,
    )


def test_a_class_that_was_pickled_whole_is_refused(run_with_a_pickled_class):
    with pytest.raises(InputError, match=r"policy_kwargs: holds a pickled function or class.*trust_code=True"):
        api.load_agent(run_with_a_pickled_class)


def test_a_class_that_was_pickled_whole_loads_with_trust(run_with_a_pickled_class):
    policy = api.load_agent(run_with_a_pickled_class, trust_code=True).model.policy
    assert type(policy.features_extractor).__name__ == "LocalCnn"


@pytest.fixture
def oversized_zip(monkeypatch):
    """The bytes of a small zip that unpacks to 3 MB, while the limit is 1 MB."""
    monkeypatch.setattr(safe_zip, "MAX_UNPACKED_BYTES", 1 << 20)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", bytes(3 << 20))
    return content.getvalue()


def test_a_model_file_beyond_the_size_limit_is_refused(oversized_zip, refused):
    MODEL.write_bytes(oversized_zip)
    assert "it unpacks to 3 MB" in refused("evaluate", RUN)


def test_tensors_beyond_the_size_limit_are_refused(oversized_zip, refused):
    replace_policy_weights(oversized_zip)
    assert "policy.pth: it unpacks to 3 MB, and the limit is 1 MB" in refused("evaluate", RUN)
