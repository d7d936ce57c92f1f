"""Opens a study, in a folder's SQLite file, a journal file or a database."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from rl_zoo.errors import InputError, blame, hint
from rl_zoo.runs.folder import StudyFolder

_ATTEMPTS = 4


@contextmanager
def turn(folder: StudyFolder) -> Iterator[None]:
    """One at a time, among the threads and processes that share the folder."""
    with folder.lock.open("ab") as file:
        with suppress(OSError):  # With no locks here, the checks that machines need between them have to do.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def open_storage(location: str | None, folder: StudyFolder, create: bool) -> BaseStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with blame("--storage"):
        if location and location.endswith(".log"):
            file: Path | None = Path(location).expanduser()
        elif location:
            if "://" not in location:
                raise InputError("expected a database URL, such as sqlite:///study.db, or a file named *.log")
            url = sqlalchemy.make_url(location)
            file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        else:
            url, file = sqlalchemy.URL.create("sqlite", database=str(folder.database.absolute())), folder.database
        if file and not (create or file.is_file()):
            raise InputError(f"there is no study at {file}; give its --study-name, and its -f or --storage")
        if file and create:
            file.parent.mkdir(parents=True, exist_ok=True)
        if location and location.endswith(".log"):
            return JournalStorage(JournalFileBackend(str(file)))
        return _connect(url)


def _connect(url: sqlalchemy.URL) -> RDBStorage:
    is_file = url.get_backend_name() == "sqlite"
    options: dict[str, Any] = {"connect_args": {"timeout": 120}} if is_file else {"pool_pre_ping": True}
    engine = sqlalchemy.create_engine(url)
    engine.connect().close()  # Optuna would hide a missing driver, and a refusal, behind errors of its own.
    engine.dispose()
    for attempt in range(1, _ATTEMPTS):
        try:
            return RDBStorage(url.render_as_string(hide_password=False), options)
        except Exception:  # Another machine may be creating the same tables.
            time.sleep(attempt / 2)
    return RDBStorage(url.render_as_string(hide_password=False), options)


def load_study(storage: BaseStorage, name: str, is_named: bool) -> optuna.Study:
    names = optuna.get_all_study_names(storage)
    if name not in names and (is_named or len(names) != 1):
        raise InputError(f"--study-name: there is no study {name}{hint(name, names)}")
    return optuna.load_study(study_name=name if name in names else names[0], storage=storage)
