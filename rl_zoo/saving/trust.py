"""These rules say what a saved agent may name. docs/sharing.md has them as a table for users.

An agent's settings and its model file name modules and classes, and loading it imports them and calls them. Without
`--trust-code`:

1. No name leads into a `__main__` module, whose import may run a program. A download names only listed packages.
2. Nothing is imported from the agent's own folder, where its author could have put any code.
3. Whatever gets called is a class of the kind that belongs in its place, and never a function.
   The exception is an env's factory that is annotated to return an env, or that the user has named too.
4. A download names no callback, and no wrapper that writes files.
5. A Python file is named only where a dotted name would reach it too. A download names none.
"""

import importlib.machinery
import re
import site
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import gymnasium as gym
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import nn, optim

from rl_zoo.config.env_ids import is_file
from rl_zoo.config.imports import ImportPath, checking_imports
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import Component, freeze, walk
from rl_zoo.envs.catalog import ENV_PACKAGES, env_creator, find_env, packages_to_import
from rl_zoo.envs.creators import declared_env_class
from rl_zoo.envs.factory import has_been_made
from rl_zoo.envs.user_modules import is_importable_anyway
from rl_zoo.errors import UntrustedError

_PACKAGES_FOR_DOWNLOADS = (
    "rl_zoo",
    "stable_baselines3",
    "sb3_contrib",
    "gymnasium",
    "ale_py",
    "torch.nn",
    "torch.optim",
    *ENV_PACKAGES,
)
_WRAPPERS_THAT_WRITE_FILES = {"Monitor", "RecordVideo", "VecMonitor", "VecVideoRecorder"}

# Where installed code lies: the environment, Python itself, the user's site-packages, and this package.
_LIBRARY_FOLDERS = [sys.prefix, sys.base_prefix, site.getusersitepackages(), str(Path(__file__).parents[1])]


class _ClassKind(NamedTuple):
    """The classes that belong in one place of the settings."""

    description: str
    base_classes: tuple[type, ...]


_POLICY = _ClassKind("a policy", (BasePolicy,))
_ENV_WRAPPER = _ClassKind("an env wrapper", (gym.Wrapper,))
_VEC_ENV_WRAPPER = _ClassKind("a vector env wrapper", (VecEnvWrapper, gym.vector.VectorWrapper))
_CALLBACK = _ClassKind("a callback", (BaseCallback,))
_ARGUMENT = _ClassKind("a network, an optimiser or a buffer", (nn.Module, optim.Optimizer, BaseBuffer))


@dataclass(frozen=True)
class Trust:
    """Applies the rules to one agent. Each check raises `UntrustedError`.

    The checks of classes import what they check, so call them inside `fenced`.
    """

    agent_folder: Path
    is_download: bool = False
    trust_code: bool = False  # The flag `--trust-code`, which lifts every rule.

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """Enforce rule 1 on each `ImportPath` that is loaded inside this context, and rule 2 on every import."""
        fence = _ImportFence(self)
        sys.meta_path.insert(0, fence)
        try:
            with checking_imports(fence.check_name):
                yield
        finally:
            sys.meta_path.remove(fence)
        if fence.refusal is not None:  # Code that merely tries an import has swallowed the error.
            raise fence.refusal

    def check_name(self, name: str) -> None:
        """Enforce rule 1 on a dotted name, without importing it."""
        if self.trust_code:
            return
        # `ImportPath.load` also takes the spelling `package.module:attribute`.
        enters_main_module = "__main__" in re.split(r"[.:]", name)[1:]
        is_listed = any(_is_in_package(name, package) for package in _PACKAGES_FOR_DOWNLOADS)
        if enters_main_module or (self.is_download and not is_listed):
            agent = "a downloaded agent" if self.is_download else "a saved agent"
            raise UntrustedError(f"names {name}, which {agent} may not")

    def check_env_packages(self, env_id: str, packages: Sequence[str]) -> None:
        """Enforce rules 1 and 5 on the modules that looking up an env would import."""
        for package in packages_to_import(env_id, packages):
            if is_file(package):
                self._check_file(package)
            else:
                self.check_name(package)

    def check_env_creator(self, env_id: str, packages: Sequence[str]) -> None:
        """Enforce rule 3 on an id of the form `module:name`, which could name any function at all."""
        name = env_id.rpartition(":")[2]
        if self.trust_code or name in gym.registry:
            return
        creator = env_creator(find_env(env_id, packages))
        if declared_env_class(creator) is None and not has_been_made(env_id):
            raise UntrustedError(
                f"names the function {env_id}; name it yourself with --env, or annotate it with `-> gym.Env`"
            )
        self.check_name(str(getattr(creator, "__module__", "")))

    def check_policy(self, policy: object) -> None:
        """Check a policy that is named by its import path. An alias such as "MlpPolicy" imports nothing."""
        if isinstance(policy, ImportPath):
            self._check_class(policy, _POLICY)

    def check_arguments(self, arguments: object) -> None:
        """Check every name among some arguments, however deeply it is nested."""
        for value in walk(freeze(arguments)):
            if isinstance(value, ImportPath):
                self._check_class(value, _ARGUMENT)

    def check_spec(self, spec: RunSpec) -> None:
        """Check every name in the hyperparameters of a resolved spec."""
        hp = spec.hp
        self.check_policy(hp.policy)
        self._check_components(hp.env_wrapper, _ENV_WRAPPER)
        self._check_components(hp.vec_env_wrapper, _VEC_ENV_WRAPPER)
        self._check_components(hp.callback, _CALLBACK)
        self.check_arguments([hp.env_kwargs, hp.monitor_kwargs, hp.normalize, hp.arguments, spec.eval_env_kwargs])

    def _check_file(self, file: str) -> None:
        if self.trust_code or not Path(file).is_file():  # One that is gone is not imported.
            return
        if self.is_download or not is_importable_anyway(file):
            raise UntrustedError(f"names the file {file}; name it yourself, with --env {file}:NAME")
        if Path(file).stem == "__main__":
            raise UntrustedError(f"names the program {file}, which a saved agent may not")

    def _check_components(self, components: Iterable[Component], kind: _ClassKind) -> None:
        for component in components:
            if isinstance(component.target, ImportPath):
                self._check_class(component.target, kind)
            self.check_arguments(component.kwargs)

    def _check_class(self, path: ImportPath, kind: _ClassKind) -> None:
        """Import a name, and enforce rules 3 and 4 on what it turns out to be."""
        if self.trust_code:
            return
        target = path.load()
        if not (isinstance(target, type) and issubclass(target, kind.base_classes)):
            raise UntrustedError(f"names {path}, which is not the class of {kind.description}")
        # The attributes of a listed package lead to other packages, so check where the class is defined too.
        self.check_name(f"{target.__module__}.{target.__name__}")
        if self.is_download and (kind is _CALLBACK or target.__name__ in _WRAPPERS_THAT_WRITE_FILES):
            raise UntrustedError(f"names {path}, which may write files")


def _is_in_package(name: str, package: str) -> bool:
    return name == package or name.startswith(f"{package}.")


class _ImportFence:
    """This finder for `sys.meta_path` never finds a module, but raises for one in the agent's folder.

    It remembers its last refusal, so that one that was caught on the way can be raised again.
    """

    def __init__(self, trust: Trust) -> None:
        self.refusal: UntrustedError | None = None
        self._trust = trust
        self._agent_folder = trust.agent_folder.resolve()
        # A model may lie beside a virtual environment, or in this package's checkout, and those stay importable.
        # A library that itself contains the agent's folder is no exception, or it would cover the agent's files too.
        libraries = [Path(folder).resolve() for folder in _LIBRARY_FOLDERS]
        self._exempt_folders = [library for library in libraries if not self._agent_folder.is_relative_to(library)]

    def check_name(self, name: str) -> None:
        try:
            self._trust.check_name(name)
        except UntrustedError as error:
            self.refusal = error
            raise

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        """Python calls this before it imports a module. Returning None passes the import on to the usual finders."""
        if self._trust.trust_code:
            return
        module_spec = importlib.machinery.PathFinder.find_spec(name, path)
        if module_spec and module_spec.origin and self._belongs_to_agent(Path(module_spec.origin).resolve()):
            self.refusal = UntrustedError(f"names {name}, which lies in the agent's own folder")
            raise self.refusal

    def _belongs_to_agent(self, file: Path) -> bool:
        is_exempt = any(file.is_relative_to(folder) for folder in self._exempt_folders)
        return file.is_relative_to(self._agent_folder) and not is_exempt
