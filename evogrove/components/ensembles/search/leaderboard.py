"""Lists a search's best candidates, and its evolved features, in tables."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from evogrove.components.ensembles.members.footprint import Footprint
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.final_model import validation_score
from evogrove.components.ensembles.tree import (
    Tree,
    Vote,
    evolved_features,
    influence,
    members,
    size,
)
from evogrove.components.ensembles.words import tree_words
from evogrove.components.tables.expression_text import expression_text
from evogrove.components.tables.expressions import Expression

_MAX_VOTES = 5
_MAX_MEMBERS = 200
_COMPARED_VOTES = 200
_NAMED_MEMBERS = 5


def leaderboard(model: Ensemble, evaluator: Evaluator) -> pd.DataFrame:
    """List the winner, then the best other votes and the members, by cross-validated score.

    All are scored with the winner's decision. A footprint is what the members add to a model.
    """
    winner = model.tree

    @cache
    def score(tree: Tree) -> float:
        if tree == winner:
            return validation_score(model, evaluator)
        return evaluator.shown_score(evaluator.probabilities(tree), model.decision)

    def footprint(tree: Tree) -> Footprint:
        return Footprint(*np.sum([evaluator.cache[m].footprint for m in members(tree)], axis=0))

    shares: dict[Tree, float] = dict(influence(winner).items())
    best_members = evaluator.cache.by_errors()[::-1][:_MAX_MEMBERS]
    others: list[Tree] = [*_best_votes(winner, evaluator), *shares, *best_members]
    # `shown` flips the sign of an error, so applying it again gives a score to raise.
    others.sort(key=lambda tree: -evaluator.goal.metric.shown(score(tree)))
    return pd.DataFrame(
        {
            "candidate": _name(tree),
            "cv_score": score(tree),
            "size": size(tree),
            "share_of_winner": 1.0 if tree == winner else shares.get(tree, 0.0),
            "fit_seconds": None if isinstance(tree, Vote) else evaluator.cache[tree].fit_seconds,
            "winner": tree == winner,
            "row_latency_ms": footprint(tree).latency_ms,
            "model_mb": footprint(tree).size_mb,
            "in_words": tree_words(tree),
        }
        for tree in dict.fromkeys([winner, *others])
    )


def feature_table(model: Ensemble, gains: Mapping[Expression, float]) -> pd.DataFrame:
    """List a model's evolved features in words, with their gains and their members' weight."""
    classes = model.target.names if isinstance(model, ClassEnsemble) else ()
    shares = influence(model.tree)
    rows = [
        (
            expression_text(feature, model.schema, classes),
            gains.get(feature, np.nan),
            sum(share for member, share in shares.items() if feature in member.features),
        )
        for feature in evolved_features(model.tree)
    ]
    table = pd.DataFrame(rows, columns=["feature", "gain", "share_of_winner"])
    return table.sort_values("gain", ascending=False, kind="stable", ignore_index=True)


def _best_votes(winner: Tree, evaluator: Evaluator) -> list[Tree]:
    """Return the best votes. Of those with the same members, only the best or the winner stays."""
    votes = [t for t in evaluator.scores if isinstance(t, Vote) and evaluator.is_cached(t)]
    votes = [vote for vote in votes if len(vote.children) > 1]  # members are listed by themselves
    votes.sort(key=evaluator.score, reverse=True)
    worst_first: list[Tree] = [*reversed(votes[:_COMPARED_VOTES]), winner]
    by_members = {frozenset(members(vote)): vote for vote in worst_first}
    return sorted(by_members.values(), key=evaluator.score, reverse=True)[:_MAX_VOTES]


def _name(tree: Tree) -> str:
    if not isinstance(tree, Vote):
        return str(tree)
    shares = sorted(influence(tree).items(), key=lambda pair: -pair[1])
    named = [f"{share:.0%} {member.classifier.title}" for member, share in shares[:_NAMED_MEMBERS]]
    if len(shares) > _NAMED_MEMBERS:
        named.append("…")
    return f"{tree}: {', '.join(named)}"
