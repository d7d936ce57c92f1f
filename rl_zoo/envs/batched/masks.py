"""The action masks of a batched env, which come from its method `action_masks` or from its infos."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from rl_zoo.compute.arrays import Array, to_numpy
from rl_zoo.envs.action_masks import MASK_KEY, MASK_METHOD, MaskLayout, NoMaskError


class BatchedMasks:
    """Tell it each info of `env`. Masks are read on the host, so a GPU is waited for at each step that needs them."""

    def __init__(self, env: VectorEnv) -> None:
        self._env = env
        self._from_info: Array | None = None

    def note(self, info: Mapping[str, Any]) -> None:
        """Take the info of a step, or of a reset of all envs."""
        self._from_info = info.get(MASK_KEY)

    def note_partial_reset(self, info: Mapping[str, Any], were_reset: Array) -> None:
        if self._from_info is not None and MASK_KEY in info:
            rows = to_numpy(were_reset)
            self._from_info = to_numpy(self._from_info).copy()
            self._from_info[rows] = to_numpy(info[MASK_KEY])[rows]

    def read(self, ignores_action: Array | None = None) -> np.ndarray:
        """Return the checked masks, (envs, flags). An env whose next step `ignores_action` allows everything."""
        layout = MaskLayout(self._env.single_action_space)
        masks = self._as_given()
        if ignores_action is not None:
            # Such an env is in a terminal state, which may well allow nothing.
            ignored = to_numpy(ignores_action)
            if isinstance(masks, np.ndarray) and masks.dtype != object:
                masks = masks.copy()
                masks[ignored] = True
            else:
                everything = np.ones(layout.n_flags, bool)
                masks = [everything if is_ignored else mask for mask, is_ignored in zip(masks, ignored, strict=True)]
        return layout.stack(masks)

    def _as_given(self) -> Any:
        layer: Any = self._env
        while not hasattr(layer, MASK_METHOD) and hasattr(layer, "env"):
            layer = layer.env
        if hasattr(layer, MASK_METHOD):
            return to_numpy(getattr(layer, MASK_METHOD)())
        if self._from_info is not None:
            return to_numpy(self._from_info)
        with suppress(AttributeError):  # Gymnasium's own vector envs pass a call on to their single envs.
            return layer.call(MASK_METHOD)
        raise NoMaskError
