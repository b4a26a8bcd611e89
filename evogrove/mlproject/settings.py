"""Gathers a job's settings: those given, then those of a config file, then a resumed run's."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import yaml

from evogrove.components.base.errors import InputError, cause_of, unknown_name
from evogrove.mlproject.flags import ALL_FLAGS, JOBS, value_type

_NOT_SHARED = {
    "model_name": ("explain", "export", "tradeoff"),
    "drop": ("explain", "evaluate", "watch"),
}
"""At the top of a config file, these keys mean something else than they do for these jobs."""
_UNSET = ("", "null", "~")


def make_flags(job: str, given: Mapping[str, Any]) -> Any:
    """Build the job's flags. A setting that needs another is refused if that is missing."""
    kind = JOBS[job][0]
    known = {setting.name: setting for setting in fields(kind)}
    for name in given.keys() - known.keys():
        raise unknown_name(f"setting of {job}", name, known)
    shared, own = _read_config(given["config"], job) if given.get("config") else ({}, {})
    settings = shared | own | dict(given)
    if run_id := settings.get("resume"):
        from evogrove.mlproject.jobs.resume import stored_settings_of  # it loads the searches

        settings = stored_settings_of(job, run_id) | {"json": False, "config": None} | settings
    for name, value in list(settings.items()):
        if isinstance(value, str) and value_type(known[name]) in (int, float):
            raise InputError(f"`{name}` must be a number, and not the text {value!r}.")
        needs = known[name].metadata["needs"] if value is not None and value is not False else ()
        if needs and all(settings.get(other) is None for other in needs):
            if name in given or name in own:
                raise InputError(f"`{name}` goes with `{'` or `'.join(needs)}`. Pass both.")
            del settings[name]  # a key at the top is for the jobs that can use it
    return kind(**settings)


def configured(job: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the job's settings in the config file that is `given`, if one is."""
    shared, own = _read_config(given["config"], job) if given.get("config") else ({}, {})
    return shared | own


def _read_config(path: str, job: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the job's settings at the top of the file, and those under its name."""
    try:
        document = _keyed(yaml.load(Path(path).read_bytes(), _Loader) or {})
        sections = {name: _keyed(document.pop(name) or {}) for name in JOBS.keys() & document}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(
            f"Cannot read the config file {path}: {cause_of(error)}. Give YAML lines of the form "
            "`flag: value`, at the top or under a job's name."
        ) from error
    for name in document.keys() - (ALL_FLAGS - {"config"}):
        raise unknown_name(f"key in {path}", name, [*ALL_FLAGS - {"config"}, *JOBS])
    if "output" in document:
        raise InputError(
            f"In {path}, put `output` under a job's name, or one job replaces another's."
        )
    typed = {name: _typed(section, name, path) for name, section in sections.items()}
    names = {setting.name for setting in fields(JOBS[job][0])}
    shared = {k: v for k, v in document.items() if k in names and job not in _NOT_SHARED.get(k, ())}
    return _typed(shared, job, path), typed.get(job, {})


class _Loader(yaml.BaseLoader):
    """Reads each value as text, so that a class such as `yes` or `01` stays itself."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]!r} is there twice")
        return super().construct_mapping(node, deep)


def _keyed(mapping: object) -> dict[str, Any]:
    if not isinstance(mapping, Mapping):
        raise yaml.YAMLError("it holds a list or a value where keys belong")
    return {key.lstrip("-").replace("-", "_"): value for key, value in mapping.items()}


def _typed(section: Mapping[str, Any], job: str, path: str) -> dict[str, Any]:
    """Convert each value as the command line would. Lists and mappings stay as they are."""
    known = {each.name: value_type(each) for each in fields(JOBS[job][0]) if each.name != "config"}
    typed = {}
    for name, value in section.items():
        if name not in known:
            raise unknown_name(f"key under {job} in {path}", name, known)
        try:
            if value not in _UNSET:
                stays = known[name] is str
                typed[name] = value if stays else click.types.convert_type(known[name])(str(value))
        except click.BadParameter as error:
            raise InputError(f"In {path}, {name}: {error.message} Correct it.") from error
    return typed
