"""What a saved agent may name. See docs/sharing.md."""

import importlib.machinery
import site
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import nn, optim

from rl_zoo.config.imports import ImportPath, checking_imports
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import freeze, walk
from rl_zoo.envs.catalog import ENV_PACKAGES
from rl_zoo.errors import UntrustedError

_PACKAGES = {"rl_zoo", "stable_baselines3", "sb3_contrib", "gymnasium", "ale_py", *ENV_PACKAGES}
_WRITE_FILES = {"Monitor", "RecordVideo", "VecMonitor", "VecVideoRecorder"}
_KINDS: dict[str, Any] = {
    "an env wrapper": gym.Wrapper,
    "a vector env wrapper": VecEnvWrapper,
    "a callback": BaseCallback,
    "a policy": BasePolicy,
    "a network, an optimiser or a buffer": (nn.Module, optim.Optimizer, BaseBuffer),
}
_LIBRARIES = [sys.prefix, sys.base_prefix, site.getusersitepackages(), str(Path(__file__).parents[1])]


@dataclass(frozen=True)
class Trust:
    """`folder` is the agent's own. `in_code` is `--trust-code`, which lifts every rule."""

    folder: Path
    is_download: bool = False
    in_code: bool = False

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """Inside, names are checked before they are imported, and nothing is imported from the agent's folder."""
        fence = _Fence(self)
        sys.meta_path.insert(0, fence)
        try:
            with checking_imports(fence.check_name):
                yield
        finally:
            sys.meta_path.remove(fence)
        if fence.refusal:  # Code that merely tries an import has swallowed it.
            raise fence.refusal

    def check_name(self, name: str) -> None:
        parts = name.split(".")
        is_listed = parts[0] in _PACKAGES or parts[:2] in (["torch", "nn"], ["torch", "optim"])
        if not self.in_code and ("__main__" in parts[1:] or (self.is_download and not is_listed)):
            raise UntrustedError(f"names {name}, which a {'downloaded' if self.is_download else 'saved'} agent may not")

    def check_class(self, path: ImportPath, kind: str) -> None:
        if self.in_code:
            return
        target = path.load()
        if not (isinstance(target, type) and issubclass(target, _KINDS[kind])):
            raise UntrustedError(f"names {path}, which is not the class of {kind}")
        self.check_name(f"{target.__module__}.{target.__name__}")  # A package's attributes lead to other packages.
        if self.is_download and (target.__name__ in _WRITE_FILES or kind == "a callback"):
            raise UntrustedError(f"names {path}, which may write files")

    def check_arguments(self, arguments: Any) -> None:
        for item in walk(freeze(arguments)):
            if isinstance(item, ImportPath):
                self.check_class(item, "a network, an optimiser or a buffer")

    def check_spec(self, spec: RunSpec) -> None:
        hp = spec.hp
        if isinstance(hp.policy, ImportPath):
            self.check_class(hp.policy, "a policy")
        groups = {
            "an env wrapper": hp.env_wrapper,
            "a vector env wrapper": hp.vec_env_wrapper,
            "a callback": hp.callback,
        }
        for kind, components in groups.items():
            for component in components:
                if isinstance(component.target, ImportPath):
                    self.check_class(component.target, kind)
                self.check_arguments(component.kwargs)
        self.check_arguments([hp.env_kwargs, hp.monitor_kwargs, hp.normalize, hp.arguments, spec.eval_env_kwargs])


class _Fence:
    """An import hook that finds nothing, but may object."""

    def __init__(self, trust: Trust) -> None:
        self._trust, self._folder = trust, trust.folder.resolve()
        # A model may lie beside a virtual environment, or in this package's checkout.
        libraries = (Path(library).resolve() for library in _LIBRARIES)
        self._libraries = [library for library in libraries if not self._folder.is_relative_to(library)]
        self.refusal: UntrustedError | None = None

    def check_name(self, name: str) -> None:
        try:
            self._trust.check_name(name)
        except UntrustedError as error:
            self.refusal = error
            raise

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        found = None if self._trust.in_code else importlib.machinery.PathFinder.find_spec(name, path)
        if found and found.origin:
            origin = Path(found.origin).resolve()
            if origin.is_relative_to(self._folder) and not any(map(origin.is_relative_to, self._libraries)):
                self.refusal = UntrustedError(f"names {name}, which lies in the agent's own folder")
                raise self.refusal
