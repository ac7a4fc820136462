"""The ways to render a report. `files.py` names those that `--format` takes."""
