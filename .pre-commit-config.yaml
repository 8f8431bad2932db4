# The hooks call the Makefile, so they use the same tools and settings as CI.
repos:
  - repo: local
    hooks:
      - id: format
        name: ruff fixes and formatting
        entry: make format
        language: system
        types: [python]
        pass_filenames: false
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        types_or: [python, toml]
        pass_filenames: false
