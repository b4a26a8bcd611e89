"""A run's description, which the MLflow UI shows as Markdown."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

from mlflow import MlflowClient

from evogrove.components.base.escaping import as_text

_TAG = "mlflow.note.content"
_MAX_LENGTH = 4900


def write_note(run_id: str, lines: Iterable[str], links: Mapping[str, str] | None = None) -> None:
    """Set a run's description, unless it already has one.

    It starts with `links`, which map titles to addresses. As many `lines` follow as fit.
    """
    client = MlflowClient()
    if _TAG in client.get_run(run_id).data.tags:
        return
    heading = " · ".join(f"[{as_text(title)}]({page})" for title, page in (links or {}).items())
    paragraphs = list(filter(None, [heading, *map(as_text, lines)]))
    ends = accumulate(len(paragraph) + 2 for paragraph in paragraphs)
    kept = [text for text, end in zip(paragraphs, ends, strict=True) if end <= _MAX_LENGTH]
    if len(kept) < len(paragraphs):
        kept.append("…")
    client.set_tag(run_id, _TAG, "\n\n".join(kept))
