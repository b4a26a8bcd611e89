"""A search's candidates as a table."""

import pandas as pd

from evogrove.components.ensembles.judge import Judge
from evogrove.components.ensembles.tree import Tree, Vote, influence, members, size

_VOTES, _MEMBERS = 5, 200


def leaderboard(winner: Tree, judge: Judge) -> pd.DataFrame:
    """The winner, then the best other votes and the members, by cross-validated score."""
    entries, say = judge.cache.entries, influence(winner)
    votes: list[Tree] = sorted(
        (tree for tree in judge.scores if isinstance(tree, Vote)), key=judge.score, reverse=True
    )
    votes = list({frozenset(members(vote)): vote for vote in [*votes[:200][::-1], winner]}.values())
    votes.sort(key=judge.score, reverse=True)
    strong = sorted(entries, key=lambda member: -(entries[member].labels == judge.cache.y).sum())
    others: list[Tree] = [*votes[:_VOTES], *say, *strong[:_MEMBERS]]
    return pd.DataFrame(
        {
            "candidate": str(tree),
            "cv_score": judge.score(tree),
            "size": size(tree),
            "share_of_winner": 1.0
            if tree == winner
            else 0.0
            if isinstance(tree, Vote)
            else say.get(tree, 0.0),
            "fit_seconds": None if isinstance(tree, Vote) else entries[tree].fit_seconds,
        }
        for tree in dict.fromkeys([winner, *sorted(others, key=judge.score, reverse=True)])
    )
