"""Reads SB3's model files, of any version, as data. SB3's own `load` would unpickle all that they hold."""

import base64
import io
import json
import pickle
import re
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from rl_zoo.agents.old_policies import upgrade_policy
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.values import freeze, thaw
from rl_zoo.errors import InputError, UntrustedError, blame
from rl_zoo.runs.safe_zip import open_archive
from rl_zoo.saving.pickles import read_inert, to_data
from rl_zoo.saving.trust import Trust

# Playing needs no memory for a buffer. With no seed, loading leaves the caller's random generators unseeded.
_FOR_PLAYING = {"buffer_size": 1, "optimize_memory_usage": False, "target_entropy": 0.0, "seed": None, "verbose": 0}
_LEFT_AS_BUILT = ("env", "policy", "device", "train_freq", "tensorboard_log", "_custom_logger", "replay_buffer_kwargs")


@dataclass(frozen=True)
class Sb3Zip:
    """Only what is asked for is decoded, so schedules that an old Python pickled are never looked at."""

    path: Path
    trust: Trust

    @cached_property
    def data(self) -> dict[str, Any]:
        with open_archive(self.path) as archive:
            if "data" not in archive.namelist():
                raise InputError("is not a model of SB3")
            return json.loads(archive.read("data"))

    def value(self, name: str) -> Any:
        item = self.data[name]
        if not (isinstance(item, dict) and ":serialized:" in item):
            return item
        content = base64.b64decode(item[":serialized:"])
        with blame(name):
            try:
                return to_data(read_inert(content))
            except UntrustedError:
                if self.trust.in_code:
                    return pickle.loads(content)
                raise

    def tensors(self, name: str) -> Any:
        """None if there is no such member."""
        with open_archive(self.path) as archive:
            if f"{name}.pth" not in archive.namelist():
                return None
            content = io.BytesIO(archive.read(f"{name}.pth"))
        with blame(f"{name}.pth"):
            if zipfile.is_zipfile(content):
                open_archive(content).close()
            content.seek(0)
            try:
                return torch.load(content, "cpu", weights_only=not self.trust.in_code)
            except pickle.UnpicklingError as error:
                named = re.search(r"GLOBAL (\S+)", str(error))
                raise UntrustedError(f"holds {named[1] if named else 'more than tensors'}") from None

    @cached_property
    def policy(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        """The `policy_kwargs` and the weights, as today's SB3 takes them."""
        return upgrade_policy(self.value("policy_kwargs") or {}, self.tensors("policy"))

    def load_model(self, algorithm: Any, device: str, **replaced: Any) -> BaseAlgorithm:
        """For playing. `replaced` are attributes to use instead of the saved ones."""
        names = ("policy_class", "observation_space", "action_space")
        parts = {name: self.value(name) for name in names} | {"policy_kwargs": self.policy[0]} | replaced
        if not all(isinstance(parts[name], spaces.Space) for name in names[1:]):
            raise InputError("holds no spaces of observations and actions")
        with self.trust.fenced():
            if isinstance(policy := parts.pop("policy_class"), ImportPath):
                self.trust.check_class(policy, "a policy")
            self.trust.check_arguments(parts["policy_kwargs"])
            policy, parts["policy_kwargs"] = thaw(policy), thaw(freeze(parts["policy_kwargs"]))
        model = algorithm(policy=policy, env=None, device=device, _init_setup_model=False)
        plain = {name: item for name, item in self.data.items() if not isinstance(item, dict)} | _FOR_PLAYING
        known = (vars(model).keys() & plain.keys()) - {*_LEFT_AS_BUILT}
        vars(model).update({name: plain[name] for name in known} | parts | {"n_envs": 1})
        model._setup_model()
        self._load_policy(model)
        if model.use_sde:
            model.policy.reset_noise()
        return model

    def warm_start(self, model: Any) -> None:
        """Give `model` the saved weights and optimiser moments, under its own settings."""
        self._load_policy(model)
        for name in model.get_parameters().keys() - {"policy"}:
            if (saved := self.tensors(name)) is not None:
                part = recursive_getattr(model, name)
                part.load_state_dict(_moments(part, saved) if isinstance(part, torch.optim.Optimizer) else saved)
        for name, value in (self.tensors("pytorch_variables") or self.tensors("tensors") or {}).items():
            # SAC's learned entropy weight. One that is fixed is a setting, and stays as given.
            target = getattr(model, name, None)
            if isinstance(value, torch.Tensor) and isinstance(target, torch.Tensor) and target.requires_grad:
                target.data.copy_(value)

    def _load_policy(self, model: Any) -> None:
        model.policy.load_state_dict(self.policy[1])
        if hasattr(model, "weights"):  # ARS trains a flat copy of its policy.
            model.weights = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()


def _moments(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
    """The optimiser's own `state_dict`, with the saved moments if they are of its kind and fit its weights."""
    own = optimizer.state_dict()
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    keys = [key for group in saved["param_groups"] for key in group["params"]]
    state = {index: saved["state"][key] for index, key in enumerate(keys) if key in saved["state"]}
    fits = saved["param_groups"][0].keys() <= own["param_groups"][0].keys() and all(
        index < len(weights) and getattr(value, "shape", ()) in ((), weights[index].shape)
        for index, moments in state.items()
        for value in moments.values()
    )
    return own | {"state": state} if fits else own
