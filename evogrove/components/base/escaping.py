"""Makes users' text, such as column and class names, safe to show in a terminal or as Markdown."""

import re

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Markdown's own marks, and what the MLflow UI would turn into a link, a mention or an emoji.
_MARKUP = re.compile(r"[\\`*\[\]<>&#~|@$]|\b_|_\b|[.:](?=[^\s\d])|(?<=www)\.")


def printable(text: str) -> str:
    """Replace control characters with spaces.

    They could otherwise steer the terminal, or start a line that CI reads as a command.
    """
    return _CONTROL_CHARACTERS.sub(" ", text)


def as_text(text: str) -> str:
    """Return one line of Markdown that shows `text` literally."""
    return _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", printable(text))
