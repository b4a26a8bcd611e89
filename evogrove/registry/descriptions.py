"""Keeps our paragraphs in a version's description up to date, and never deletes a user's words.

A paragraph starts with a link, whose address ends in a seal: the length and checksum of the words
that follow. So exactly those words can be found again, whatever was typed around them.
"""

import re
import zlib

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

_DESCRIPTION_LIMIT = 5000


def replace_paragraph(
    version: ModelVersion, title: str, page: str, words: str, outdated_title: str
) -> None:
    """End the description with a link to `page` and then `words`, if there is room.

    The last paragraph of that `title` goes. If someone has edited it, it stays, and its link gets
    the `outdated_title`.
    """
    client, key = MlflowClient(), (version.name, str(version.version))
    others = _without_paragraph(client.get_model_version(*key).description or "", title)
    others = others.replace(f"[{title}](#/", f"[{outdated_title}](#/")
    paragraph = f"[{title}]({page}&seal={_seal(words)}){words}"
    for description in (f"{others}\n\n{paragraph}" if others else paragraph, others):
        if len(description) <= _DESCRIPTION_LIMIT:
            client.update_model_version(*key, description)
            return


def _seal(words: str) -> str:
    return f"{len(words)}-{zlib.crc32(words.encode()):x}"


def _without_paragraph(description: str, title: str) -> str:
    for link in re.finditer(rf"\[{title}\]\(#/[^)\s]*&seal=((\d{{1,4}})-\w+)\)", description):
        end = link.end() + int(link[2])
        if _seal(description[link.end() : end]) == link[1]:
            before, after = description[: link.start()], description[end:]
            if not after or after.startswith("\n\n"):
                return before.removesuffix("\n\n") + after if before else after[2:]
            return before + after
    return description
