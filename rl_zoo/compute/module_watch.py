"""Notices when a user's code changes a torch module behind the back of a kernel or a graph.

Neither runs the module's Python. They would go on with the layers, the hooks and the numbers of the first day.
"""

from collections.abc import Hashable
from itertools import chain
from numbers import Number
from operator import attrgetter, is_

from torch import Tensor, nn
from torch.optim import Optimizer

_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
# Most of a module's attributes are torch's bookkeeping, which `constants` need not look at.
_ATTRIBUTES_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_hooks_of_parameter = attrgetter("_backward_hooks")


class ModuleWatch:
    """Watches `root`, all modules within it, and their `optimizers`.

    An off-policy run checks at every env step, so the checks loop with `map` and `chain`, which run no Python.
    """

    def __init__(self, root: nn.Module, *optimizers: Optimizer) -> None:
        self._modules = list(root.modules())
        self._parameters = list(root.parameters())
        # torch adds to these very dicts, so it is enough to look at them again.
        self._hook_tables = [getattr(module, name) for module in self._modules for name in _MODULE_HOOKS]
        for optimizer in optimizers:
            self._hook_tables += [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]
        tables = [table for module in self._modules for table in (module._modules, module._parameters)]
        self._empty_tables = [table for table in tables if not table]
        self._present_members = [table.values() for table in tables if table]  # A view follows its dict.
        self._first_members = list(chain.from_iterable(self._present_members))

    def has_hooks(self) -> bool:
        """Whether any module, any parameter or any optimiser has a hook."""
        return any(self._hook_tables) or any(map(_hooks_of_parameter, self._parameters))

    def was_rebuilt(self) -> bool:
        """Whether a layer or a parameter has been added, removed or replaced by another object."""
        if any(self._empty_tables):
            return True
        members = list(chain.from_iterable(self._present_members))
        return len(members) != len(self._first_members) or not all(map(is_, members, self._first_members))

    def is_unchanged(self) -> bool:
        """Whether there is no hook, and nothing was rebuilt."""
        return not (self.has_hooks() or self.was_rebuilt())

    def constants(self) -> list[Hashable]:
        """What a graph would bake in: the address of each tensor, and each attribute that is a plain number or text."""
        constants: list[Hashable] = []
        for module in self._modules:
            for name, value in chain(vars(module).items(), module._parameters.items(), module._buffers.items()):
                if name in _ATTRIBUTES_OF_EVERY_MODULE:
                    continue
                if isinstance(value, Tensor):
                    constants.append(value.data_ptr())
                elif is_plain_constant(name, value):
                    constants.append(value)
        return constants


def is_plain_constant(name: str, value: object) -> bool:
    """Whether a module's attribute is a setting that its forward pass may read. The core itself switches `training`."""
    return name != "training" and isinstance(value, Number | str)
