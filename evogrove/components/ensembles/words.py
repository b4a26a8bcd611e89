"""Describes members, votes and decisions for a reader who does not know the libraries."""

from collections.abc import Callable

from evogrove.components.ensembles.model import ClassEnsemble, Ensemble
from evogrove.components.ensembles.tree import Member, Tree, influence
from evogrove.components.targets.decision import in_prose

_BOOSTED = "many small decision trees, each correcting the ones before it"
_FOREST = "the average of many decision trees"
_LINEAR = "a weighted sum of the columns"
_NETWORK = "layers of weighted sums, which can follow any smooth pattern"
_SIMILAR = "a smooth curve that gives similar rows similar predictions"
_KINDS = {
    "AdaBoost": ("boosted trees (AdaBoost)", _BOOSTED),
    "Bagging": ("bagged models", "the average of models fitted on samples of the rows"),
    "BayesNetwork": ("Bayesian network", "points for each column's value, added up"),
    "CatBoost": ("boosted trees (CatBoost)", _BOOSTED),
    "DecisionTable": ("decision table", "a table with an answer for each case"),
    "DecisionTree": ("decision tree", "a series of questions about the columns"),
    "Dummy": ("constant", "the same answer for every row"),
    "ElasticNet": ("linear regression (elastic net)", _LINEAR),
    "EvolvedTree": ("evolved tree", "a series of questions about the columns"),
    "ExtraTrees": ("forest of randomised trees", _FOREST),
    "Gamma": ("gamma regression", f"{_LINEAR}, for amounts"),
    "GaussianNB": ("naive Bayes", "weighs the evidence of each column separately"),
    "GradientBoosting": ("boosted trees", _BOOSTED),
    "HistGradientBoosting": ("boosted trees (histograms)", _BOOSTED),
    "Huber": ("robust linear regression", _LINEAR),
    "KNeighbors": ("nearest neighbours", "follows the most similar training rows"),
    "Kernel": ("kernel model", _SIMILAR),
    "LGBM": ("boosted trees (LightGBM)", _BOOSTED),
    "Lasso": ("linear regression (lasso)", _LINEAR),
    "LinearDiscriminantAnalysis": ("linear discriminant", _LINEAR),
    "LinearRegression": ("linear regression", _LINEAR),
    "LinearSVC": ("linear support vector machine", _LINEAR),
    "LogisticModelTree": ("logistic model tree", f"a few questions, and then {_LINEAR}"),
    "LogisticRegression": ("logistic regression", _LINEAR),
    "MLP": ("neural network", _NETWORK),
    "Network": ("neural network", _NETWORK),
    "Poisson": ("Poisson regression", f"{_LINEAR}, for counts"),
    "QuadraticDiscriminantAnalysis": ("quadratic discriminant", "a bell curve for each class"),
    "RandomForest": ("random forest", _FOREST),
    "Ridge": ("linear regression (ridge)", _LINEAR),
    "RuleList": ("rule list", "rules that are tried in order"),
    "SVC": ("support vector machine", _SIMILAR),
    "SVR": ("support vector machine", _SIMILAR),
    "Tweedie": ("Tweedie regression", f"{_LINEAR}, for amounts"),
    "XGB": ("boosted trees (XGBoost)", _BOOSTED),
}
"""A name and a meaning, by the title of an estimator. Any other estimator keeps its title."""
_NAMED = 3


def name_of(member: Member) -> str:
    title = member.classifier.title
    return _KINDS[title][0] if title in _KINDS else title


def description_of(member: Member) -> str:
    """Say how a member works, and which columns it is given."""
    title = member.classifier.title
    parts = [_KINDS[title][1] if title in _KINDS else "an estimator from your own search space"]
    if member.processor:
        is_blend = member.processor.name == "pca"
        parts.append("on blends of the columns" if is_blend else "on the most useful columns")
    if member.features:
        parts.append(f"with {member.features_text}")
    if member.time and member.time.get("half_life"):
        parts.append("giving recent rows more weight")
    return ", ".join(parts)


def tree_words(tree: Tree) -> str:
    """Write a phrase such as "a vote of 2 models: 75% random forest, 25% neural network"."""
    members = influence(tree)
    if len(members) == 1:
        return name_of(*members)
    shares: dict[str, float] = {}
    for member, share in members.items():
        shares[name_of(member)] = shares.get(name_of(member), 0) + share
    if len(shares) == 1:
        return f"a vote of {len(members)} models of one kind: {next(iter(shares))}"
    named = [f"{shares[name]:.0%} {name}" for name in sorted(shares, key=lambda n: -shares[n])]
    if len(named) > _NAMED + 1:
        named[_NAMED:] = [f"and {len(named) - _NAMED} other kinds"]
    return f"a vote of {len(members)} models: {', '.join(named)}"


def decision_of(model: Ensemble, named: Callable[[object], str] = str) -> str:
    """Write a phrase such as "predicts churn = yes if its probability is 0.4 or more"."""
    if not isinstance(model, ClassEnsemble):
        return model.decision_words
    names = list(map(named, model.target.names))
    return in_prose(
        model.decision.words(names, "probability" if model.calibration else "vote share")
    )
