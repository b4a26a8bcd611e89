"""A run's description, which the MLflow UI shows as Markdown."""

import re
from collections.abc import Iterable, Mapping
from itertools import accumulate

from mlflow import MlflowClient

from evogrove.tracking.progress import printable

_TAG = "mlflow.note.content"
_MAX_LENGTH = 4900
# Also what the UI would turn into a link, a mention or an emoji.
_MARKUP = re.compile(r"[\\`*\[\]<>&#~|@$]|\b_|_\b|[.:](?=[^\s\d])")


def as_text(text: str) -> str:
    """Markdown that shows `text` as it is."""
    return _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", printable(text))


def write_note(run_id: str, lines: Iterable[str], links: Mapping[str, str] | None = None) -> None:
    """The `links`, by their titles, then as many of the lines as fit. A user's own note stays."""
    client = MlflowClient()
    if _TAG in client.get_run(run_id).data.tags:
        return
    heading = " · ".join(f"[{as_text(title)}]({page})" for title, page in (links or {}).items())
    paragraphs = list(filter(None, [heading, *map(as_text, lines)]))
    ends = accumulate(len(paragraph) + 2 for paragraph in paragraphs)
    kept = [text for text, end in zip(paragraphs, ends, strict=True) if end <= _MAX_LENGTH]
    client.set_tag(run_id, _TAG, "\n\n".join(kept + ["…"] * (len(kept) < len(paragraphs))))
