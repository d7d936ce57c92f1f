"""`Sb3Zip` reads a model file of any version of SB3 as data. SB3's own `load` would unpickle all that it holds.

The zip has a member `data`, which is JSON of the model's attributes, with a pickle in base64 for each one that JSON
cannot express. Each of its `.pth` members is a `state_dict` that torch has saved.
"""

import base64
import io
import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import recursive_getattr

from rl_zoo.config.values import freeze, thaw
from rl_zoo.errors import InputError, UntrustedError, blame
from rl_zoo.runs.safe_zip import open_archive
from rl_zoo.saving.importers.sb3_old_policies import SavedPolicy, upgrade_policy
from rl_zoo.saving.pickles import read_stand_ins, to_data
from rl_zoo.saving.trust import Trust

# A model that only plays gets these attributes, whatever was saved.
_ATTRIBUTES_FOR_PLAYING = {
    "buffer_size": 1,  # Playing needs no memory for a replay buffer.
    "optimize_memory_usage": False,
    "target_entropy": 0.0,
    "seed": None,  # With a seed, loading would seed the caller's random generators.
    "verbose": 0,
}
# These stay as the algorithm's constructor has set them.
_ATTRIBUTES_NOT_LOADED = {
    "env",
    "policy",
    "device",
    "train_freq",
    "tensorboard_log",
    "_custom_logger",
    "replay_buffer_kwargs",
}


@dataclass(frozen=True)
class Sb3Zip:
    """Decodes only what is asked for, so schedules and the like that an old Python pickled are never looked at."""

    path: Path
    trust: Trust

    @cached_property
    def data(self) -> dict[str, Any]:
        """The model's attributes as raw JSON, in which a pickled one is a dict with the key ":serialized:"."""
        with open_archive(self.path) as archive:
            if "data" not in archive.namelist():
                raise InputError("is not a model of SB3")
            return json.loads(archive.read("data"))

    @cached_property
    def policy(self) -> SavedPolicy:
        """The `policy_kwargs` and the weights, as today's SB3 takes them."""
        if self.is_policy_pickled:
            raise InputError("holds its policy as a pickle, as SBX saves it; such an agent can only be played")
        return upgrade_policy(self._read_attribute("policy_kwargs") or {}, self._read_tensors("policy"))

    @property
    def is_policy_pickled(self) -> bool:
        """Whether the file holds its whole policy as a pickle and no weights for torch, as SBX saves it."""
        with open_archive(self.path) as archive:
            has_weights = "policy.pth" in archive.namelist()
        return "policy" in self.data and not has_weights

    @cached_property
    def policy_class(self) -> type[BasePolicy]:
        """The class of the policy, which is imported only if the rules of trust allow it."""
        reference = self._read_attribute("policy_class")
        with self.trust.fenced():
            self.trust.check_policy(reference)
            policy_class = thaw(reference)
        if not isinstance(policy_class, type):
            raise InputError("holds no class of a policy")
        return policy_class

    @cached_property
    def observation_space(self) -> spaces.Space:
        return self._read_space("observation_space")

    def load_model(
        self,
        algorithm: type[BaseAlgorithm],
        device: str,
        observation_space: spaces.Space | None = None,
        policy_kwargs: Mapping[str, object] | None = None,
    ) -> BaseAlgorithm:
        """Build a model for playing. An `observation_space` or `policy_kwargs` is used in place of the saved one."""
        if self.is_policy_pickled:
            if not self.trust.trust_code:
                raise UntrustedError("holds its policy as a pickle, as SBX saves it")
            return algorithm.load(self.path, device=device, custom_objects=_ATTRIBUTES_FOR_PLAYING)
        policy_class = self.policy_class
        action_space = self._read_space("action_space")
        if observation_space is None:
            observation_space = self.observation_space
        if policy_kwargs is None:
            policy_kwargs = self.policy.kwargs

        with self.trust.fenced():
            self.trust.check_arguments(policy_kwargs)
            # `thaw` imports the names that have just been checked.
            imported_policy_kwargs = thaw(freeze(policy_kwargs))

        # From here on, these are the steps of SB3's `load`.
        model = algorithm(policy=policy_class, env=None, device=device, _init_setup_model=False)  # type: ignore[call-arg]
        self._load_plain_attributes(model)
        model.observation_space = observation_space
        model.action_space = action_space
        model.policy_kwargs = imported_policy_kwargs
        model.n_envs = 1
        model._setup_model()
        self._load_policy_weights(model)
        if model.use_sde:
            model.policy.reset_noise()  # type: ignore[operator]
        return model

    def warm_start(self, model: BaseAlgorithm) -> None:
        """Give `model` the saved weights and optimiser moments. It keeps its own hyperparameters."""
        self._load_policy_weights(model)
        for name in model.get_parameters().keys() - {"policy"}:
            self._load_state_dict(model, name)
        self._load_learned_variables(model)

    def _read_attribute(self, name: str) -> Any:
        """Return one attribute of the model. Only with `--trust-code` is a pickle that is more than data run."""
        value = self.data[name]
        is_pickled = isinstance(value, dict) and ":serialized:" in value
        if not is_pickled:
            return value
        content = base64.b64decode(value[":serialized:"])
        with blame(name):
            try:
                return to_data(read_stand_ins(content))
            except UntrustedError:
                if self.trust.trust_code:
                    return pickle.loads(content)
                raise

    def _read_space(self, name: str) -> spaces.Space:
        space = self._read_attribute(name)
        if not isinstance(space, spaces.Space):
            raise InputError("holds no spaces of observations and actions")
        return space

    def _read_tensors(self, name: str) -> Any:
        """Return what torch has saved in the member `name`.pth, or None if there is no such member."""
        member = f"{name}.pth"
        with open_archive(self.path) as archive:
            if member not in archive.namelist():
                return None
            content = archive.read(member)
        with blame(member):
            if zipfile.is_zipfile(io.BytesIO(content)):  # Since torch 1.6 it is one, so it has to pass the same checks.
                open_archive(io.BytesIO(content)).close()
            try:
                return torch.load(io.BytesIO(content), map_location="cpu", weights_only=not self.trust.trust_code)
            except pickle.UnpicklingError as error:
                # torch's message is long, and advises turning the check off. Keep only the name that it refused.
                refused_name = re.search(r"GLOBAL (\S+)", str(error))
                content_found = refused_name[1] if refused_name else "more than tensors"
                raise UntrustedError(f"holds {content_found}") from None

    def _load_plain_attributes(self, model: BaseAlgorithm) -> None:
        """Set the saved numbers, strings and lists on `model`.

        Only attributes that its constructor has set are touched, so that a file cannot hide a method.
        """
        plain_values = {name: value for name, value in self.data.items() if not isinstance(value, dict)}
        plain_values |= _ATTRIBUTES_FOR_PLAYING
        for name, value in plain_values.items():
            if name in vars(model) and name not in _ATTRIBUTES_NOT_LOADED:
                setattr(model, name, value)

    def _load_policy_weights(self, model: BaseAlgorithm) -> None:
        model.policy.load_state_dict(self.policy.weights)
        if hasattr(model, "weights"):  # ARS trains a flat copy of its policy's weights.
            model.weights = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()

    def _load_state_dict(self, model: BaseAlgorithm, name: str) -> None:
        """Load the network or optimiser that `model` has under a dotted `name`, if the file has one for it."""
        saved_state = self._read_tensors(name)
        if saved_state is None:
            return
        target = recursive_getattr(model, name)
        if isinstance(target, torch.optim.Optimizer):
            saved_state = _with_saved_moments(target, saved_state)
        target.load_state_dict(saved_state)

    def _load_learned_variables(self, model: BaseAlgorithm) -> None:
        """Load lone tensors, such as SAC's entropy coefficient. One that is not learned is a setting, and stays."""
        # Early versions of SB3 called this member "tensors".
        variables = self._read_tensors("pytorch_variables") or self._read_tensors("tensors") or {}
        for name, value in variables.items():
            target = getattr(model, name, None)
            if isinstance(value, torch.Tensor) and isinstance(target, torch.Tensor) and target.requires_grad:
                target.data.copy_(value)


def _with_saved_moments(optimizer: torch.optim.Optimizer, saved_state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the optimiser's own `state_dict`, with the saved moments if they are of its kind and fit its weights.

    Loading `saved_state` as it is would also bring back the old learning rate and the other old hyperparameters.
    """
    current_state = optimizer.state_dict()
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]

    # Today's torch keys a weight's moments by its position, and old versions by its `id`.
    saved_keys = [key for group in saved_state["param_groups"] for key in group["params"]]
    moments_by_position = {}
    for position, key in enumerate(saved_keys):
        if key in saved_state["state"]:
            moments_by_position[position] = saved_state["state"][key]

    # The file does not name the optimiser's class, but each class has hyperparameters of its own.
    is_same_kind = saved_state["param_groups"][0].keys() <= current_state["param_groups"][0].keys()
    if is_same_kind and _moments_fit(moments_by_position, weights):
        return current_state | {"state": moments_by_position}
    return current_state


def _moments_fit(moments_by_position: Mapping[int, Mapping[str, object]], weights: list[torch.Tensor]) -> bool:
    """Whether every moment has the shape of its weight, or is a scalar such as Adam's step count."""
    for position, moments in moments_by_position.items():
        for moment in moments.values():
            if position >= len(weights) or getattr(moment, "shape", ()) not in ((), weights[position].shape):
                return False
    return True
