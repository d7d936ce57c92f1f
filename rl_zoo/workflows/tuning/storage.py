"""Opens the storage of a study: the SQLite file in its folder, a journal file, or a database."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import optuna
import sqlalchemy
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from rl_zoo.errors import InputError, blame_settings, hint
from rl_zoo.runs.file_locks import lock_file
from rl_zoo.runs.study_folder import StudyFolder

_CONNECTION_ATTEMPTS = 4
_SQLITE_TIMEOUT_SECONDS = 120


@contextmanager
def study_lock(folder: StudyFolder) -> Iterator[None]:
    """Let in one at a time of the threads and processes that share `folder`.

    On a file system without locks it lets all in. The checks that several machines need anyway then have to do.
    """
    with folder.lock.open("ab") as file:
        lock_file(file, wait=True)
        yield


def open_storage(location: str | None, folder: StudyFolder, create: bool) -> BaseStorage:
    """Open what `--storage` names, or without a `location`, the database in `folder`.

    Unless `create` is set, a file that is missing is refused.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with blame_settings("--storage"):
        if not location:
            _prepare_file(folder.database, create)
            return _connect(sqlalchemy.URL.create("sqlite", database=str(folder.database.absolute())))

        if location.endswith(".log"):
            journal = Path(location).expanduser()
            _prepare_file(journal, create)
            return JournalStorage(JournalFileBackend(str(journal)))

        if "://" not in location:
            raise InputError("expected a database URL, such as sqlite:///study.db, or a file named *.log")
        url = sqlalchemy.make_url(location)
        if _is_sqlite(url):
            _prepare_file(Path(url.database or ""), create)
        return _connect(_with_our_driver(url))


def _prepare_file(path: Path, create: bool) -> None:
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.is_file():
        raise InputError(f"there is no study at {path}; give its --study-name, and its -f or --storage")


def _is_sqlite(url: sqlalchemy.URL) -> bool:
    return url.get_backend_name() == "sqlite"


def _with_our_driver(url: sqlalchemy.URL) -> sqlalchemy.URL:
    """Let `postgresql://` mean psycopg 3, which our `postgres` extra installs. SQLAlchemy 2.0 would ask for psycopg2.

    Without psycopg 3 the URL stays as it is, since those who come from RL Zoo may have only psycopg2.
    """
    if url.drivername == "postgresql" and find_spec("psycopg"):
        return url.set(drivername="postgresql+psycopg")
    return url


def _connect(url: sqlalchemy.URL) -> RDBStorage:
    # Connect once ourselves: Optuna would hide a missing driver, or a refusal, behind errors of its own.
    engine = sqlalchemy.create_engine(url)
    engine.connect().close()
    engine.dispose()

    engine_kwargs: dict[str, object]
    if _is_sqlite(url):
        engine_kwargs = {"connect_args": {"timeout": _SQLITE_TIMEOUT_SECONDS}}
    else:
        engine_kwargs = {"pool_pre_ping": True}  # A server may drop a connection during a long trial.
    full_url = url.render_as_string(hide_password=False)
    for attempt in range(1, _CONNECTION_ATTEMPTS):
        try:
            return RDBStorage(full_url, engine_kwargs)
        except Exception:  # Another machine may be creating the same tables.
            time.sleep(attempt / 2)
    return RDBStorage(full_url, engine_kwargs)


def load_study(storage: BaseStorage, name: str, is_named: bool) -> optuna.Study:
    """Load the study `name`. If the user did not name it, a storage's only study will do, whatever it is called."""
    names = optuna.get_all_study_names(storage)
    if name in names:
        return optuna.load_study(study_name=name, storage=storage)
    if not is_named and len(names) == 1:
        return optuna.load_study(study_name=names[0], storage=storage)
    raise InputError(f"--study-name: there is no study {name}{hint(name, names)}")
