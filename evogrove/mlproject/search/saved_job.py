"""What a job left beside a model's folder on disk."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evogrove.registry.explanations import reference_rows
from evogrove.tracking.run import SCORING_SETTINGS, SETTINGS_FILE, read_settings


@dataclass(frozen=True)
class SavedJob:
    files: tuple[Path, ...] = ()
    scoring_settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def beside(cls, model_folder: Path) -> "SavedJob":
        """Without the rows that an earlier job left there, if this one kept none."""
        home = model_folder.absolute().parent
        if not (model_folder.is_dir() and (home / SETTINGS_FILE).is_file()):
            return cls()
        _, settings = read_settings((home / SETTINGS_FILE).read_text("utf-8"))
        names = ["report.html", "tree.json", "tree.svg"]
        if settings.get("reference_rows"):
            names.append(reference_rows.FOLDER)
        return cls(
            tuple(home / name for name in names if (home / name).exists()),
            {name: settings[name] for name in SCORING_SETTINGS if settings.get(name)},
        )
