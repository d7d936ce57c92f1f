"""Resume state on disk: a zip of `state.json`, `.npy` arrays and a stream of replay frames. Nothing in it is pickled.

`saving/resume_state.py` says what the JSON holds.
"""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
from numpy.lib import format as npy

from rl_zoo.errors import InputError, describe
from rl_zoo.runs.files import atomic_write, check_format
from rl_zoo.runs.folder import RunFolder

FORMAT = 4

_STATES_KEPT = 2
_JSON_MEMBER = "state.json"
# In the JSON, {"$array": NAME} stands for the array in the member NAME.
_ARRAY_TAG = "$array"
_CHUNK_BYTES = 1 << 22


class Stream(Protocol):
    """Large data that is not an array, and has a layout of its own."""

    def write_to(self, file: IO[bytes]) -> None: ...

    def read_from(self, file: IO[bytes]) -> None: ...


# By name, what is too large to hold twice. The arrays are contiguous.
Bulk = Mapping[str, np.ndarray | Stream]


@dataclass(frozen=True)
class SavedState:
    """A state file whose checksums are right. `data` is its JSON, as it was written in that `format`."""

    path: Path
    timesteps: int
    format: int
    data: Mapping[str, Any]

    def read_bulk(self, targets: Bulk) -> None:
        """Read the large arrays straight into `targets`, piece by piece, so that none is in memory twice."""
        with zipfile.ZipFile(self.path) as archive:
            for name, target in targets.items():
                with archive.open(_bulk_member(name, target)) as member:
                    if isinstance(target, np.ndarray):
                        _read_into(target, member, name)
                    else:
                        target.read_from(member)


def write_state(folder: RunFolder, timesteps: int, data: Mapping[str, Any], bulk: Bulk) -> None:
    """Write the state for `timesteps`, and then remove old ones. `data` is JSON with arrays among its leaves."""
    members = {_bulk_member(name, content): content for name, content in bulk.items()}

    def move_to_member(array: np.ndarray) -> dict[str, str]:
        name = f"arrays/{len(members)}.npy"
        members[name] = array
        return {_ARRAY_TAG: name}

    text = json.dumps({"format": FORMAT, "data": data}, default=move_to_member)
    with atomic_write(folder.state(timesteps)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_JSON_MEMBER, text)
        for name, content in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                if isinstance(content, np.ndarray):
                    npy.write_array(member, content, version=(1, 0), allow_pickle=False)
                else:
                    content.write_to(member)
    _remove_stale_states(folder, timesteps)


def newest_whole_state(folder: RunFolder, warn: Callable[[str], None]) -> SavedState | None:
    """The latest state that is not damaged, or None if the run has no state at all."""
    problems = []
    for timesteps in reversed(folder.state_steps()):
        path = folder.state(timesteps)
        try:
            state = _read(path, timesteps)
        except Exception as error:
            problems.append(f"{path} is damaged ({describe(error)})")
            continue
        check_format(path, state.format, FORMAT)
        for problem in problems:
            warn(f"{problem}; going back to step {timesteps:,}")
        return state
    if problems:
        raise InputError(f"{problems[0]}, and there is no earlier whole state; -i starts a new run from a model")
    return None


def _bulk_member(name: str, content: np.ndarray | Stream) -> str:
    suffix = "npy" if isinstance(content, np.ndarray) else "bin"
    return f"bulk/{name}.{suffix}"


def _read_into(target: np.ndarray, member: IO[bytes], name: str) -> None:
    npy.read_magic(member)
    shape, _, dtype = npy.read_array_header_1_0(member)
    if shape != target.shape or dtype != target.dtype:
        raise InputError(f"its {name} are {dtype} {shape}, not {target.dtype} {target.shape}")
    target_bytes = target.reshape(-1).view(np.uint8)
    for start in range(0, len(target_bytes), _CHUNK_BYTES):
        target_bytes[start : start + _CHUNK_BYTES] = np.frombuffer(member.read(_CHUNK_BYTES), np.uint8)


def _remove_stale_states(folder: RunFolder, newest: int) -> None:
    all_steps = folder.state_steps()
    # One with more steps than the newest is a damaged state that this run has gone back behind.
    usable_steps = [steps for steps in all_steps if steps <= newest]
    for steps in set(all_steps) - set(usable_steps[-_STATES_KEPT:]):
        folder.state(steps).unlink(missing_ok=True)


def _read(path: Path, timesteps: int) -> SavedState:
    with zipfile.ZipFile(path) as archive:
        text = archive.read(_JSON_MEMBER)
        version = int(json.loads(text)["format"])
        if version > FORMAT:  # It is not damaged but too new, which the caller tells the user.
            return SavedState(path, timesteps, version, {})
        damaged_member = archive.testzip()
        if damaged_member:
            raise InputError(f"wrong checksum for {damaged_member}")

        def fetch_array(item: dict[str, Any]) -> Any:
            if _ARRAY_TAG not in item:
                return item
            with archive.open(item[_ARRAY_TAG]) as member:
                return npy.read_array(member, allow_pickle=False)

        return SavedState(path, timesteps, version, json.loads(text, object_hook=fetch_array)["data"])
