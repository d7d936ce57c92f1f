"""Names classes and functions by their dotted paths, and imports them when they are needed."""

import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from rl_zoo.errors import InputError, blame, hint

# The names and prefixes that RL Zoo's hyperparameter files may use, and what each stands for here.
_SHORT_NAMES = {
    "HerReplayBuffer": "stable_baselines3.HerReplayBuffer",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike",
}
_SHORT_PREFIXES = {
    "nn.": "torch.nn.",
    "th.": "torch.",
    "rl_zoo3.wrappers.": "rl_zoo.wrappers.",
}
_ADVICE_FOR_ZOO3_CALLBACKS = {
    "SaveVecNormalizeCallback": "remove it: every model file holds its own statistics",
    "RawStatisticsCallback": "remove it: the Monitor files hold the raw score of every episode",
    "TrialEvalCallback": "use --eval-freq",
    "ParallelTrainCallback": "remove it, and raise train_freq and gradient_steps to train in larger bursts",
}

_import_check: ContextVar[Callable[[str], None]] = ContextVar("import_check", default=lambda name: None)


@contextmanager
def checking_imports(check: Callable[[str], None]) -> Iterator[None]:
    """Within the block, call `check` with each dotted name before it is imported. `check` refuses one by raising.

    This is how the settings of a saved agent are kept from importing whatever they like.
    """
    token = _import_check.set(check)
    try:
        yield
    finally:
        _import_check.reset(token)


@dataclass(frozen=True)
class ImportPath:
    """The dotted name of a class or a function, such as `torch.nn.ReLU`. Unlike its target, it can be saved as text."""

    name: str

    @classmethod
    def parse(cls, text: str) -> "ImportPath":
        """Read a name as users write it, and expand RL Zoo's short forms such as `nn.ReLU`."""
        name = _SHORT_NAMES.get(text, text)
        if name.startswith("rl_zoo3.callbacks."):
            class_name = name.rpartition(".")[2]
            advice = _ADVICE_FOR_ZOO3_CALLBACKS.get(class_name, "use an SB3 callback or your own")
            raise InputError(f"{name} is not supported; {advice}")
        for short_prefix, full_prefix in _SHORT_PREFIXES.items():
            if name.startswith(short_prefix):
                return cls(full_prefix + name.removeprefix(short_prefix))
        return cls(name)

    @classmethod
    def of(cls, target: object) -> "ImportPath | None":
        """Return the name under which another process would find `target`, or None if it has no such name."""
        module_name = getattr(target, "__module__", "")
        name = getattr(target, "__qualname__", "")
        if module_name == "__main__":
            return None
        if getattr(sys.modules.get(module_name), name, None) is not target:
            return None
        return cls.parse(f"{module_name}.{name}")

    def load(self) -> Any:
        """Import and return the named object. Any failure is an `InputError`."""
        check = _import_check.get()
        check(self.name)
        try:
            return pkgutil.resolve_name(self.name)
        except Exception as error:
            module_name, _, attribute = self.name.rpartition(".")
            if isinstance(error, AttributeError) and module_name in sys.modules:
                public_names = [name for name in dir(sys.modules[module_name]) if not name.startswith("_")]
                raise InputError(f"{module_name} has no {attribute}{hint(attribute, public_names)}") from error
            with blame(f"cannot import {self.name}"):
                raise

    def __str__(self) -> str:
        return self.name


def is_import_path(text: str) -> bool:
    """Tell whether `text` looks like a dotted name, or is one of the short names. Nothing is imported."""
    if text in _SHORT_NAMES:
        return True
    return "." in text and all(word.isidentifier() for word in text.split("."))
