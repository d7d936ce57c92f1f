"""Classes and functions named by dotted path."""

import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from rl_zoo.errors import InputError, describe, hint

SHORT_NAMES = {
    "HerReplayBuffer": "stable_baselines3.HerReplayBuffer",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike",
}
_PREFIXES = {"nn.": "torch.nn.", "th.": "torch.", "rl_zoo3.wrappers.": "rl_zoo.wrappers."}
_INSTEAD_OF_CALLBACK = {
    "SaveVecNormalizeCallback": "remove it: every model file holds its own statistics",
    "RawStatisticsCallback": "remove it: the Monitor files hold the raw score of every episode",
    "TrialEvalCallback": "use --eval-freq",
    "ParallelTrainCallback": "remove it, and raise train_freq and gradient_steps to train in larger bursts",
}
_check: ContextVar[Callable[[str], None]] = ContextVar("check", default=lambda name: None)


@contextmanager
def checking_imports(check: Callable[[str], None]) -> Iterator[None]:
    """Inside, `check` sees each name before it is imported."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


@dataclass(frozen=True)
class ImportPath:
    name: str

    @classmethod
    def parse(cls, text: str) -> "ImportPath":
        """Take a name as users write it, with RL Zoo's short forms."""
        name = SHORT_NAMES.get(text, text)
        if name.startswith("rl_zoo3.callbacks."):
            advice = _INSTEAD_OF_CALLBACK.get(name.rpartition(".")[2], "use an SB3 callback or your own")
            raise InputError(f"{name} is not supported; {advice}")
        for short, full in _PREFIXES.items():
            if name.startswith(short):
                return cls(full + name.removeprefix(short))
        return cls(name)

    @classmethod
    def of(cls, target: object) -> "ImportPath | None":
        """The name under which another process finds `target`, if it has one."""
        module, name = getattr(target, "__module__", ""), getattr(target, "__qualname__", "")
        if module == "__main__" or getattr(sys.modules.get(module), name, None) is not target:
            return None
        return cls.parse(f"{module}.{name}")

    def load(self) -> Any:
        _check.get()(self.name)
        try:
            return pkgutil.resolve_name(self.name)
        except Exception as error:
            parent, _, last = self.name.rpartition(".")
            if isinstance(error, AttributeError) and parent in sys.modules:
                names = [name for name in dir(sys.modules[parent]) if not name.startswith("_")]
                raise InputError(f"{parent} has no {last}{hint(last, names)}") from error
            raise InputError(f"cannot import {self.name}: {describe(error)}") from error

    def __str__(self) -> str:
        return self.name


def is_import_path(text: str) -> bool:
    return text in SHORT_NAMES or ("." in text and all(part.isidentifier() for part in text.split(".")))
