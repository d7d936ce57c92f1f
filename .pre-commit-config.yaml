# The static checks of .ci/run, before each commit. They use the tools in .venv, so the versions are those of CI.
#   scripts/setup.sh dev && .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      # A change to one module can break another, so these two always check the whole package.
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(rl_zoo/.*\.py|scripts/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: lint-imports
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        files: ^(rl_zoo/.*\.py|pyproject\.toml)$
        pass_filenames: false
