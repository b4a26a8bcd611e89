"""A search's candidates as a table."""

import pandas as pd

from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.tree import Tree, Vote, influence, members, size

_VOTES, _MEMBERS = 5, 200


def leaderboard(winner: Tree, evaluator: Evaluator) -> pd.DataFrame:
    """The winner, then the best other votes and the members, by cross-validated score."""
    entries, shares = evaluator.cache, influence(winner)
    votes: list[Tree] = sorted(
        (tree for tree in evaluator.scores if isinstance(tree, Vote)),
        key=evaluator.score,
        reverse=True,
    )
    votes = list({frozenset(members(vote)): vote for vote in [*votes[:200][::-1], winner]}.values())
    votes.sort(key=evaluator.score, reverse=True)
    strong = entries.by_hits()[::-1]
    others: list[Tree] = [*votes[:_VOTES], *shares, *strong[:_MEMBERS]]
    of_winner: dict[Tree, float] = dict([*shares.items(), (winner, 1.0)])
    return pd.DataFrame(
        {
            "candidate": str(tree),
            "cv_score": evaluator.score(tree),
            "size": size(tree),
            "share_of_winner": of_winner.get(tree, 0.0),
            "fit_seconds": None if isinstance(tree, Vote) else entries[tree].fit_seconds,
        }
        for tree in dict.fromkeys([winner, *sorted(others, key=evaluator.score, reverse=True)])
    )
