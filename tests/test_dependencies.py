"""pyproject.toml against the package's imports, and against the tested versions in constraints.txt."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]

# `_typeshed` exists only for type checkers, and IPython is imported only in a kernel that it runs.
NEED_NO_DISTRIBUTION = {"rl_zoo", "_typeshed", "IPython", *sys.stdlib_module_names}


@pytest.fixture(scope="module")
def project():
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


@pytest.fixture(scope="module")
def required(project):
    """The ranges of versions that every user gets, by distribution."""
    return ranges_of(project["dependencies"])


@pytest.fixture(scope="module")
def optional(project):
    """The ranges of versions that a user can ask for by an extra, by distribution."""
    ranges = {}
    for extra, requirements in project["optional-dependencies"].items():
        if extra != "dev":
            ranges |= ranges_of(requirements)
    return ranges


@pytest.fixture(scope="module")
def tested():
    """The pinned version of each distribution."""
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = [line.split("==") for line in lines if not line.startswith("#")]
    return {canonicalize_name(name): Version(version) for name, version in pins}


def ranges_of(requirements):
    parsed = [Requirement(requirement) for requirement in requirements]
    return {canonicalize_name(requirement.name): requirement.specifier for requirement in parsed}


def imported_packages():
    """The top-level name of everything that rl_zoo imports, inside functions too."""
    modules = set()
    for path in (ROOT / "rl_zoo").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules}


def test_every_imported_package_is_declared(required, optional):
    declared = required.keys() | optional.keys()
    distributions_of = metadata.packages_distributions()
    undeclared = set()
    for package in imported_packages() - NEED_NO_DISTRIBUTION:
        providers = {canonicalize_name(name) for name in distributions_of.get(package, [])}
        if not providers & declared:
            undeclared.add(package)
    assert undeclared == set()


def test_every_range_admits_the_tested_version(required, optional, tested):
    ranges = [*required.items(), *optional.items()]
    assert [name for name, versions in ranges if tested[name] not in versions] == []


@pytest.mark.parametrize("name", ["numba", "stable-baselines3", "sb3-contrib"])
def test_a_library_whose_private_parts_we_use_is_capped_at_the_tested_minor_version(name, required, tested):
    next_minor_version = f"{tested[name].major}.{tested[name].minor + 1}"
    assert next_minor_version not in required[name]
