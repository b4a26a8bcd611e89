"""AutoVoter: a fast ensemble AutoML."""

from dataclasses import dataclass

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_choice
from evogrove.components.ensembles.regressor import EnsembleRegressor
from evogrove.components.ensembles.search.presets import (
    FlatVote,
    Preset,
    ThesisChapter4,
)
from evogrove.components.ensembles.search.proposals import PROPOSERS
from evogrove.components.ensembles.vote_search import ClassVoteSearch, VoteSearch


@dataclass(kw_only=True, eq=False, repr=False)
class _FlatVoting(VoteSearch):
    strategy: str | None = None

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("strategy", self.strategy, (*PROPOSERS, None))
        if self.preset == "thesis" and self.strategy not in (None, "random"):
            raise InputError(
                "The thesis preset is a random search. Leave out the strategy or the preset."
            )

    def _preset(self) -> Preset:
        kind = ThesisChapter4 if self.preset == "thesis" else FlatVote
        return kind(self.voting, self.population, proposer=self.strategy)


@dataclass(kw_only=True, eq=False, repr=False)
class AutoVoter(ClassVoteSearch, _FlatVoting):
    """Search for a vote of classifiers, each with its own preprocessing.

    Parameters
    ----------
    preset : {"default", "thesis"}
        "thesis" is random search over nested hard votes on 10 folds, as published.
    time_budget : float, optional
        Seconds for the whole fit, refit included. If no limit is given: 60 ("thesis": 1800).
    generations, candidates : int, optional
        Stop after this many batches, or members ("thesis": vote trees). The first limit wins.
    population : int, optional
        Candidates per batch; 8 by default ("thesis": 4).
    strategy : {"tpe", "gp", "random"}, optional
        How members are proposed once the portfolio is done; "tpe" by default.
    metric : str or scorer, default="f1_weighted"
        A scikit-learn scorer, its name, or "module:attribute".
    positive_class : label, optional
        The class that one-class metrics, `threshold` and `monotone` are about; by default the
        second in sort order.
    costs : mapping of labels to positive numbers, optional
        The cost of missing each true class; 1 if not named. The decision then minimises it.
    threshold : float, optional
        Say the positive class from this probability on, in place of a chosen decision.
    monotone : mapping of column names to "up" or "down", optional
        The positive class's probability never moves the other way as the column rises.
    voting : {"auto", "hard", "soft"}
        "auto" is soft, except under "thesis" with a metric on labels.
    cv : int, splitter or list of (train, validation) positions, optional
    class_weight : "balanced" or mapping of labels to weights, optional
        They weigh the fits and the decision, and a mapping also the metric. They leave the
        probabilities true to the rows.
    space : YAML path, mapping or list of classifiers, optional
    onnx : bool, default=False
        Try only members that convert to ONNX faithfully.
    categorical, text, drop : column names, optional
        Columns to take as categories, to read as words beside those found, and to leave out.
    day_first : bool, optional
        Settles dates such as 01/02/2024.
    member_time_limit : float, optional
        Seconds after which one fit is killed; by default a share of the budget, or 600.
    cache_mb : float, default=512
        Cap on the cached predictions.
    checkpoint : path, optional
        A folder for finished fits. If it holds some, the search resumes from them.
    scheduler : str, optional
        Address of a Dask scheduler to fit members on.
    n_jobs : int, optional
        Local worker processes; 1 by default, -1 for all cores.
    random_state : int, optional

    Attributes
    ----------
    tree_ : the vote tree
    model_ : the fitted ensemble
    classes_, schema_ : the labels, and what was decided for each column
    decision_, threshold_, positive_class_ : the decision in words, its threshold (None if it
        has none) and the class that this is for
    metric_ : the metric, with the `name` that MLflow's keys use
    cv_score_ : the search's own score, which flatters; judge on other rows
    leaderboard_ : DataFrame of the winner, other votes and members
    libraries_ : the packages whose learners the search could use
    failures_ : the cause, for each member that failed or hung
    stopped_by_ : "time_budget", "generations", "candidates", "no_improvement" or "interrupt"
    hit_time_limit_ : if true, the same seed may give another model
    n_evaluations_, n_fits_, fit_seconds_ : candidates tried, fits on folds, and workers' time

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> AutoVoter(candidates=3, random_state=0).fit(X, y).predict(X.head(2))
    array([0, 0])
    """


@dataclass(kw_only=True, eq=False, repr=False)
class AutoVoterRegressor(EnsembleRegressor, _FlatVoting):
    """Search for a weighted mean of regressors, with prediction intervals.

    It takes the parameters of `AutoVoter` but for those about classes and the thesis preset, and
    has its attributes but for those about classes and decisions.

    Parameters
    ----------
    metric : str or scorer, default="neg_root_mean_squared_error"
        A scikit-learn scorer, its name with or without "neg_", "rmse", "mae", or
        "module:attribute". In `cv_score_` and `leaderboard_`, an error is a positive number.
    coverage : float, default=0.9
        The share of rows that `predict_interval` is to hold.
    monotone : mapping of column names to "up" or "down", optional
        The prediction never moves the other way as the column rises.
    voting : {"auto", "hard", "soft"}
        A soft vote, the default, is a weighted mean; a hard one is a median.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = AutoVoterRegressor(candidates=2, random_state=0).fit(X, y)
    >>> model.predict_interval(X.head(3)).shape
    (3, 2)
    """
