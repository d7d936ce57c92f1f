"""Finds the hyperparameter tables and the configs that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def data_folder(name: str) -> Path:
    """Return the folder `hyperparams` or `configs`. A wheel has it inside the package, and a checkout beside it."""
    installed = _PACKAGE / "data" / name
    if installed.is_dir():
        return installed
    return _PACKAGE.parent / name
