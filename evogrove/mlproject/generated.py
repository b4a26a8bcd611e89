"""Writes MLproject and docs/flags.md from the flags: `python -m evogrove.mlproject.generated`."""

from pathlib import Path

from evogrove.components.base.setting_names import flag_name
from evogrove.components.persistence.formats import tag_text
from evogrove.mlproject.cli import job_settings
from evogrove.mlproject.flags import JOBS

_NOTICE = "Written by `python -m evogrove.mlproject.generated` from evogrove/mlproject/flags.py."


def project_file() -> str:
    """Every parameter is a string: MLflow checks no types, and an empty one means "not set".

    None has a default: MLflow would pass it as if it were typed, and so override a config file
    or a resumed run.
    """
    lines = [f"# {_NOTICE}", "name: evogrove", "python_env: python_env.yaml", "entry_points:"]
    for job in JOBS:
        settings = job_settings(job)
        lines += [f"  {job}:", "    parameters:"]
        lines += [f'      {s.name}: {{type: string, default: ""}}' for s in settings]
        lines += ["    command: >-", f"      python -m evogrove {job}"]
        lines += [f"      {flag_name(s.name)}={{{s.name}}}" for s in settings]
    return "\n".join(lines) + "\n"


def flags_page() -> str:
    """Each flag once, under the set of jobs that share it."""
    users: dict[str, list[str]] = {}
    for job in JOBS:
        for s in job_settings(job):
            default = f"`{tag_text(s.default)}`" if s.default is not None else ""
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
