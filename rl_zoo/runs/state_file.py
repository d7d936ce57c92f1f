"""Resume state on disk: a zip of `state.json` and `.npy` arrays. Nothing in it is pickled."""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from rl_zoo.errors import InputError, describe
from rl_zoo.runs.files import atomic_write, check_format
from rl_zoo.runs.folder import RunFolder

FORMAT = 1

_KEPT = 2
_JSON, _ARRAY = "state.json", "$array"
_CHUNK = 1 << 22


def write_state(folder: RunFolder, timesteps: int, data: Mapping[str, Any], bulk: Mapping[str, np.ndarray]) -> None:
    """`data` is JSON with arrays among its leaves. `bulk` is for contiguous arrays too large to hold twice."""
    arrays = {f"bulk/{name}.npy": array for name, array in bulk.items()}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        arrays[name := f"arrays/{len(arrays)}.npy"] = array
        return {_ARRAY: name}

    text = json.dumps({"format": FORMAT, "data": data}, default=set_aside)
    with atomic_write(folder.state(timesteps)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_JSON, text)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)
    steps = folder.state_steps()
    # A later one is a damaged state that this run has gone back behind.
    for stale in set(steps) - set([step for step in steps if step <= timesteps][-_KEPT:]):
        folder.state(stale).unlink(missing_ok=True)


@dataclass(frozen=True)
class SavedState:
    path: Path
    timesteps: int
    data: Mapping[str, Any]

    def read_bulk(self, targets: Mapping[str, np.ndarray]) -> None:
        """Straight into `targets`, which have the shapes that were written."""
        with zipfile.ZipFile(self.path) as archive:
            for name, target in targets.items():
                with archive.open(f"bulk/{name}.npy") as member:
                    npy.read_magic(member)
                    shape, _, dtype = npy.read_array_header_1_0(member)
                    if (shape, dtype) != (target.shape, target.dtype):
                        raise InputError(f"its {name} are {dtype} {shape}, not {target.dtype} {target.shape}")
                    room = target.reshape(-1).view(np.uint8)
                    for start in range(0, len(room), _CHUNK):
                        room[start : start + _CHUNK] = np.frombuffer(member.read(_CHUNK), np.uint8)


def newest_whole_state(folder: RunFolder, warn: Callable[[str], None]) -> SavedState | None:
    """None if the run has no state at all."""
    damage = []
    for steps in reversed(folder.state_steps()):
        path = folder.state(steps)
        try:
            version, data = _read(path)
        except Exception as error:
            damage.append(f"{path} is damaged ({describe(error)})")
            continue
        check_format(path, version, FORMAT)
        for problem in damage:
            warn(f"{problem}; going back to step {steps:,}")
        return SavedState(path, steps, data)
    if damage:
        raise InputError(f"{damage[0]}, and there is no earlier whole state; -i starts a new run from a model")
    return None


def _read(path: Path) -> tuple[int, Any]:
    with zipfile.ZipFile(path) as archive:
        text = archive.read(_JSON)
        if (version := int(json.loads(text)["format"])) > FORMAT:
            return version, None
        if name := archive.testzip():
            raise InputError(f"wrong checksum for {name}")

        def fetch(item: dict[str, Any]) -> Any:
            if _ARRAY not in item:
                return item
            with archive.open(item[_ARRAY]) as member:
                return npy.read_array(member, allow_pickle=False)

        return version, json.loads(text, object_hook=fetch)["data"]
