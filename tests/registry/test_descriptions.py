"""Our paragraphs in a version's description come and go, and a user's words stay."""

import pytest

from evogrove.registry.descriptions import replace_paragraph

OF_RELEASE_0_3 = "[Latest](#/runs/0?a=b), on march. Holds. Seen by Ann."


@pytest.fixture
def rewritten(client):
    """Writes our paragraph, lets a user `edit` the description, and writes ours again."""
    client.create_registered_model("m")
    version = client.create_model_version("m", "s3://models/m")

    def write(run, words):
        replace_paragraph(version, "Latest", f"#/runs/{run}?a=b", words, "Earlier")
        return client.get_model_version("m", 1).description

    def rewrite(edit):
        client.update_model_version("m", 1, "")
        client.update_model_version("m", 1, edit(write(1, ": holds.\n\nChanges: none.")))
        once = write(2, ": worse.")
        assert write(2, ": worse.") == once
        return once.partition("[Latest](#/runs/2")[0].removesuffix("\n\n")

    return rewrite


def test_text_around_our_paragraph_stays(rewritten):
    for template, expected in {
        "{}": "",
        "Mine.\n\n{}": "Mine.",
        "{}\n\nMine.": "Mine.",
        "A\n\n{}\n\nB": "A\n\nB",
        "{} Approved by Ann.": " Approved by Ann.",
        "See {}\nVerdict: mine.\n\nChanges: mine.": "See \nVerdict: mine.\n\nChanges: mine.",
        "[Latest](https://wiki), on Monday.\n\n{}": "[Latest](https://wiki), on Monday.",
    }.items():
        assert rewritten(template.format) == expected


def test_a_paragraph_that_may_hold_a_users_words_stays_and_is_no_longer_the_latest(rewritten):
    edited = rewritten(lambda ours: ours.replace("holds.", "holds. Ann agrees."))
    assert edited.startswith("[Earlier](#/runs/1") and "Ann agrees." in edited
    assert rewritten(lambda ours: OF_RELEASE_0_3) == OF_RELEASE_0_3.replace("Latest", "Earlier")


def test_a_full_description_keeps_the_users_words_and_no_outdated_verdict(rewritten):
    assert rewritten(lambda ours: f"{'x' * 4990}\n\n{ours}") == "x" * 4990
