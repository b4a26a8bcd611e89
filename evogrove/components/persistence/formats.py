"""The versioned JSON envelope around everything that is stored."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import MAX_TREE_DEPTH

_SIGNS_OF_DAMAGE = (
    ValueError, LookupError, TypeError, AttributeError, RecursionError, EOFError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


@dataclass(frozen=True)
class Format:
    """A kind of JSON document, with the newest version that this release writes and reads."""

    name: str
    version: int

    def dumps(self, **body: Any) -> str:
        return json.dumps({"format": self.name, "version": self.version, **body}, indent=1)

    @contextmanager
    def reading(self, text: str) -> Iterator[dict[str, Any]]:
        """Parse and yield a document. An error here or in the block becomes an `InputError`."""
        try:
            document = json.loads(text)
            if document["format"] != self.name:
                raise InputError(f"Expected {self.name}, but this file holds {document['format']}.")
            if document["version"] > self.version:
                raise InputError(
                    f"This {self.name} has format version {document['version']}, and this evogrove "
                    f"reads up to version {self.version}. Upgrade evogrove."
                )
            yield document
        except InputError:
            raise
        except _SIGNS_OF_DAMAGE as error:
            stated = re.search(r'"version":\s*(\d+)', text[:200])
            raise self.damaged(stated[1] if stated else "unknown", error) from error

    def damaged(self, version: object, cause: Exception) -> InputError:
        return InputError(
            f"This {self.name} (format version {version}) is truncated or damaged: "
            f"{type(cause).__name__}: {cause}. Fetch it again from the run that made it."
        )


def tag_text(value: object) -> str:
    """Format a value for an MLflow tag or parameter. Booleans are spelt as in JSON."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def check_depth(depth: int) -> None:
    if depth > MAX_TREE_DEPTH:
        raise InputError(
            f"This tree is deeper than the limit of {MAX_TREE_DEPTH} levels. "
            "Use a tree.json that evogrove wrote."
        )
