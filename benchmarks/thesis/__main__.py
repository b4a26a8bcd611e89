"""Runs one chapter's experiment. The defaults are cut down; each flag's help has the full value."""

import argparse

from benchmarks.harness.command import add_shared_flags, run_and_report
from benchmarks.thesis import chapter_3, chapter_4, chapter_5

CHAPTERS = {"3": chapter_3, "4": chapter_4, "5": chapter_5}

if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    chapters = command.add_subparsers(dest="chapter", required=True)
    for number, chapter in CHAPTERS.items():
        chapter.add_flags(add_shared_flags(chapters.add_parser(number, help=chapter.__doc__)))
    arguments = command.parse_args()
    chapter = CHAPTERS[arguments.chapter]
    run_and_report(
        f"thesis_{arguments.chapter}", [chapter.SUITE], arguments, chapter.cells, chapter.report
    )
