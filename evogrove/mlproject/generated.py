"""Writes MLproject and docs/flags.md from the flags: `python -m evogrove.mlproject.generated`."""

import json
from pathlib import Path

from evogrove.components.base.setting_names import flag_name
from evogrove.components.persistence.formats import tag_text
from evogrove.mlproject.cli import job_settings
from evogrove.mlproject.flags import JOBS, Resumable

_NOTICE = "Written by `python -m evogrove.mlproject.generated` from evogrove/mlproject/flags.py."


def _text(default: object) -> str:
    return "" if default is None else tag_text(default)


def project_file() -> str:
    """Every parameter is a string: MLflow checks no types, and an empty one means "not set".

    MLflow passes defaults as if they were typed, where they would override a resumed run's
    settings. So a job that can resume has none here.
    """
    lines = [f"# {_NOTICE}", "name: evogrove", "python_env: python_env.yaml", "entry_points:"]
    for job in JOBS:
        settings, resumable = job_settings(job), issubclass(JOBS[job][0], Resumable)
        defaults = {s.name: "" if resumable else _text(s.default) for s in settings}
        lines += [f"  {job}:", "    parameters:"]
        lines += [
            f"      {name}: {{type: string, default: {json.dumps(default)}}}"
            for name, default in defaults.items()
        ]
        lines += ["    command: >-", f"      python -m evogrove {job}"]
        lines += [f"      {flag_name(s.name)}={{{s.name}}}" for s in settings]
    return "\n".join(lines) + "\n"


def flags_page() -> str:
    """Each flag once, under the set of jobs that share it."""
    users: dict[str, list[str]] = {}
    for job in JOBS:
        for s in job_settings(job):
            default = f"`{_text(s.default)}`" if s.default is not None else ""
            meaning = s.metadata["help"].replace("|", "\\|")
            users.setdefault(f"| `{flag_name(s.name)}` | {default} | {meaning} |", []).append(job)
    sections: dict[tuple[str, ...], list[str]] = {}
    for row, jobs in users.items():
        sections.setdefault(tuple(jobs), []).append(row)
    lines = ["# Flags", "", f"<!-- {_NOTICE} -->", ""]
    lines += [
        "Under `mlflow run`, `--model-name x` is `-P model_name=x`, and a switch is `-P once=true`."
    ]
    for names, rows in sorted(sections.items(), key=lambda section: -len(section[0])):
        heading = "All jobs" if len(names) == len(JOBS) else ", ".join(names)
        lines += ["", f"## {heading}", "", "| Flag | Default | Meaning |", "|---|---|---|", *rows]
    return "\n".join(lines) + "\n"


FILES = {"MLproject": project_file, "docs/flags.md": flags_page}

if __name__ == "__main__":
    for name, make in FILES.items():
        Path(name).write_text(make())
