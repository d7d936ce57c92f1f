"""The folder that the dashboard shows: what in it may be read, and under which address."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes, urlencode

from werkzeug.exceptions import NotFound

from rl_zoo.runs.finding import find_runs, find_studies, is_run
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.study_folder import StudyFolder


@dataclass(frozen=True)
class Site:
    """Runs, studies and files go by their path under `root`, which is as the user typed it."""

    root: Path

    def holds(self, path: Path) -> bool:
        """Whether `path` lies under the root, once all links are followed. `resolve` would raise on a loop."""
        return Path(os.path.realpath(path)).is_relative_to(self.root.resolve())

    def runs(self) -> list[RunFolder]:
        return [run for run in find_runs(self.root) if self.may_read(run)]

    def studies(self) -> list[StudyFolder]:
        return find_studies(self.root)

    def run(self, key: str) -> RunFolder:
        path = self._path_of(key)
        if not is_run(path) or not self.may_read(RunFolder.at(path)):
            raise NotFound("There is no such run.")
        return RunFolder.at(path)

    def study(self, key: str) -> StudyFolder:
        path = self._path_of(key)
        for study in self.studies():
            if study.path == path:
                return study
        raise NotFound("There is no such study.")

    def files_of(self, run: RunFolder) -> list[Path]:
        """The only files that are served as they are: a run's videos, its record and its logs."""
        videos = sorted(run.videos.glob("*.mp4"))
        return [path for path in (*videos, run.record, run.progress, run.log) if path.is_file() and self.holds(path)]

    def name_of(self, path: Path) -> str:
        return path.absolute().name if path == self.root else path.relative_to(self.root).as_posix()

    def key_of(self, path: Path) -> str:
        """How an address names `path`. A name that is not UTF-8 would not survive a form, so `%` escapes its bytes."""
        return quote(os.fsencode(path.relative_to(self.root)), safe="/:")

    def url(self, page: str, **paths: Path | Iterable[Path]) -> str:
        """The address of `page`. It is relative, so that it also holds behind a proxy's prefix."""
        pairs = [
            (name, self.key_of(path))
            for name, given in paths.items()
            for path in ([given] if isinstance(given, Path) else given)
        ]
        return f"{page}?{urlencode(pairs, safe='/')}"

    def _path_of(self, key: str) -> Path:
        relative = Path(os.fsdecode(unquote_to_bytes(key)))
        path = self.root / relative
        if "\0" in str(relative) or relative.is_absolute() or ".." in relative.parts or not self.holds(path):
            raise NotFound("That is outside the dashboard's folder.")
        return path

    def may_read(self, run: RunFolder) -> bool:
        """A run may come from anyone, so one with a link in the place of a file that pages show is left out."""
        shown = [run.record, run.progress, run.log, run.evaluations, run.config.parent, run.config, run.flags]
        return all(self.holds(path) for path in (*shown, run.command, *run.monitor_files()) if path.is_symlink())
