"""A search's candidates as a table."""

from functools import cache

import pandas as pd

from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.finishing import validation_score
from evogrove.components.ensembles.tree import Tree, Vote, influence, members, size

_VOTES, _MEMBERS, _NAMED = 5, 200, 5


def leaderboard(model: Ensemble, evaluator: Evaluator) -> pd.DataFrame:
    """The winner, then the best other votes and the members, by cross-validated score.

    All are scored with the winner's decision.
    """
    winner, shown = model.tree, evaluator.goal.metric.shown

    @cache
    def score(tree: Tree) -> float:
        if tree == winner:
            return validation_score(model, evaluator)
        return evaluator.shown_score(evaluator.probabilities(tree), model.decision)

    entries, shares = evaluator.cache, influence(winner)
    votes: list[Tree] = sorted(
        (
            tree
            for tree in evaluator.scores
            if isinstance(tree, Vote) and evaluator.present(tree) is tree
        ),
        key=evaluator.score,
        reverse=True,
    )
    votes = list({frozenset(members(vote)): vote for vote in [*votes[:200][::-1], winner]}.values())
    votes.sort(key=evaluator.score, reverse=True)
    strong = entries.by_errors()[::-1]
    others: list[Tree] = [*votes[:_VOTES], *shares, *strong[:_MEMBERS]]
    of_winner: dict[Tree, float] = dict([*shares.items(), (winner, 1.0)])
    return pd.DataFrame(
        {
            "candidate": _name(tree),
            "cv_score": score(tree),
            "size": size(tree),
            "share_of_winner": of_winner.get(tree, 0.0),
            "fit_seconds": None if isinstance(tree, Vote) else entries[tree].fit_seconds,
            "winner": tree == winner,
        }
        for tree in dict.fromkeys([winner, *sorted(others, key=lambda t: -shown(score(t)))])
    )


def _name(tree: Tree) -> str:
    if not isinstance(tree, Vote):
        return str(tree)
    shares = sorted(influence(tree).items(), key=lambda pair: -pair[1])
    named = [f"{share:.0%} {member.classifier.title}" for member, share in shares[:_NAMED]]
    return f"{tree}: {', '.join(named)}" + ", …" * (len(shares) > _NAMED)
