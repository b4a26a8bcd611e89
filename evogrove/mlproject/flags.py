"""Every job's settings. The command line, MLproject and docs/flags.md all derive from these.

The docstring of a class that jobs share is the heading of its flags in `--help`.
"""

from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform, get_args

T = TypeVar("T")
_MIN_FIDELITY = "Pick the smallest tree that reaches this; exit with 3 if the test rows miss it."
_FOR_CLASS = "Explain this class against the rest, or imitate its probability."
_MIN_CLASS_FIDELITY = "Likewise for the recall and the precision of every class."
_REFERENCE_ROWS = "Training rows, and as many test rows, to keep with the run; 0 keeps none."
_GLOSSARY = "A YAML file with each column's name for readers, reason code and group."
_MAX_FEATURES = "The most evolved features; 0 turns them off."
_MIN_SCORE = "below this test score. For an error, such as RMSE, use --max-error."
_MAX_ERROR = "if a regression's test error, in the unit of --metric, is higher."


def flag(*, default: Any = None, help: str, needs: tuple[str, ...] = ()) -> Any:
    """Declare a flag. It means nothing without one of those that it `needs`."""
    return field(default=default, metadata={"help": help, "needs": needs})


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(flag,))
def flags(cls: type[T]) -> type[T]:
    return dataclass(frozen=True, kw_only=True)(cls)


def value_type(setting: Field[Any]) -> type:
    kind: type = (get_args(setting.type) or (setting.type,))[0]
    return kind


def narrowed(source: Any, kind: Callable[..., T], **changes: Any) -> T:
    """Build the dataclass `kind` from the fields that `source` shares with it, and `changes`."""
    wanted = {setting.name for setting in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in vars(source).items() if name in wanted} | changes)


@flags
class Common:
    """Options"""

    config: str | None = flag(
        default=None,
        help="A YAML file of flags, at the top or under a job's name. A typed flag wins.",
    )
    json: bool = flag(default=False, help="Print one JSON object on stdout.")


@flags
class Reading(Common):
    """Reading files (worked out if not given)"""

    delimiter: str | None = flag(
        default=None, help="What separates cells: one character, 'tab' or 'whitespace'."
    )
    quote: str | None = flag(default=None, help="What encloses cells: double, single or none.")
    decimal: str | None = flag(default=None, help="The decimal mark: '.' or ','.")
    day_first: bool | None = flag(default=None, help="Whether 01/02/2024 is in February.")
    encoding: str | None = flag(default=None, help="The file's encoding, such as cp1252.")
    header: bool | None = flag(default=None, help="Whether the first row names the columns.")
    skip_rows: int | None = flag(default=None, help="Rows to skip above the table.")
    sheet: str | None = flag(default=None, help="The workbook's sheet.")
    missing: str | None = flag(
        default=None, help="Comma-separated marks and codes for a missing value, such as -999."
    )
    query: str | None = flag(default=None, help="The SELECT that gives a database's rows.")


@flags
class Rows(Reading):
    """Rows and results"""

    data: str | None = flag(
        default=None,
        help="A file, a folder or pattern of parts, a URI, a database's URL, or sklearn:NAME.",
    )
    target: str | None = flag(default=None, help="The label column; by default the last.")
    test_data: str | None = flag(default=None, help="Held-out rows; by default a share of --data.")
    test_size: float = flag(default=0.2, help="The share of --data to hold out.")
    categorical: str | None = flag(
        default=None, help="Comma-separated columns to take as categories."
    )
    text: str | None = flag(
        default=None, help="Comma-separated columns to read as words, beside those found."
    )
    drop: str | None = flag(default=None, help="Comma-separated columns to leave out.")
    glossary: str | None = flag(default=None, help=_GLOSSARY)
    reference_rows: int = flag(default=5000, help=_REFERENCE_ROWS)
    model_name: str | None = flag(default=None, help="Register the result under this name.")
    output: str | None = flag(
        default=None, help="A folder that also gets the artifacts and the model."
    )


@flags
class Limits:
    """The search and its limits"""

    preset: str = flag(
        default="default", help="'thesis' ('paper' for tradeoff) is the published method."
    )
    time_budget: float | None = flag(default=None, help="Seconds for the search, refit included.")
    generations: int | None = flag(
        default=None,
        help="Stop after this many generations. With --start-from, a search with 0 only refits.",
    )
    population: int | None = flag(default=None, help="Candidates per generation.")
    candidates: int | None = flag(default=None, help="Stop after this many candidates.")
    seed: int = flag(default=0, help="Seeds the split and the search.")


@flags
class Deciding:
    """The decision"""

    positive_class: str | None = flag(
        default=None,
        help="The class that one-class metrics, the threshold and monotone columns are about. By "
        "default it is the earlier model's, or 1, true or yes, or the clearly rarer class.",
    )
    costs: str | None = flag(
        default=None, help="The cost of missing each true class, as in 'default=5,repaid=1'."
    )
    threshold: float | None = flag(
        default=None,
        help="Predict the positive class from this probability; by default it is chosen.",
    )


@flags
class Labelled(Rows, Limits, Deciding):
    """Splits and workers"""

    group_column: str | None = flag(
        default=None, help="Says whose a row is; by default it is looked for. 'none' uses none."
    )
    time_column: str | None = flag(
        default=None,
        help="Says when a row happened; by default it is looked for. 'none' uses none.",
    )
    gap: str | None = flag(
        default=None, help="How long after a row its label is known, such as 30d."
    )
    weight_column: str | None = flag(default=None, help="Sample weights, for fits and scores.")
    vouch_for: str | None = flag(
        default=None,
        help="Comma-separated columns that seem to give the label away, but are known in time.",
    )
    cv: int | None = flag(default=None, help="The number of inner folds.")
    n_jobs: int = flag(default=-1, help="Worker processes; -1 is one per core.")
    scheduler: str | None = flag(
        default=None,
        help="Fit members on the Dask cluster at this address, or 'synchronous' for this process.",
    )


@flags
class Inheriting:
    """Earlier versions"""

    start_from: str | None = flag(
        default=None,
        help="The URI of an earlier model or explanation to start from, or 'none'. An explanation "
        "starts from the previous version's by default.",
    )


@flags
class Slicing:
    """Groups"""

    slice_by: str | None = flag(
        default=None,
        help="Comma-separated columns, for each of whose groups to report scores and rates.",
    )
    min_group_ratio: float | None = flag(
        needs=("slice_by",),
        default=None,
        help="Exit with 3 if a group's rate of the favourable answer is less than this share of "
        "the highest group's.",
    )
    favourable_class: str | None = flag(
        needs=("slice_by",),
        default=None,
        help="The answer that people want to get. By default each answer is checked.",
    )


@flags
class Search(Labelled, Inheriting, Slicing):
    """The ensemble"""

    task: str = flag(
        default="auto",
        help="classification or regression; auto regresses numbers too varied to be classes.",
    )
    metric: str | None = flag(
        default=None,
        help="A scikit-learn scorer's name, or module:scorer; by default f1_macro or rmse.",
    )
    coverage: float | None = flag(
        default=None, help="The share of rows that prediction intervals hold; 0.9 by default."
    )
    voting: str = flag(default="auto", help="auto, hard or soft; of numbers, a median or a mean.")
    class_weight: str | None = flag(
        default=None, help="'balanced' gives each class the same total weight."
    )
    monotone: str | None = flag(
        default=None,
        help="How the positive class's probability, or the number, may move as columns rise: "
        "'debt=up,age=down'.",
    )
    space: str | None = flag(default=None, help="A YAML search space.")
    onnx: bool = flag(
        default=False, help="Use only members that convert faithfully, and export the winner."
    )
    member_time_limit: float | None = flag(
        default=None, help="Seconds after which one fit is killed."
    )
    cache_mb: float = flag(default=512.0, help="Cap on the cached predictions.")
    text_model: str | None = flag(
        default=None,
        help="A sentence encoder in ONNX for the text columns: a name on Hugging Face, a folder, "
        "or 'none'. It is kept if it pays.",
    )
    max_latency: float | None = flag(
        default=None, help="The most milliseconds that the model may take for one row; also a gate."
    )
    max_size: float | None = flag(
        default=None, help="The most megabytes that the model's own files may take; also a gate."
    )
    refit_all: bool = flag(
        default=False, help="After scoring, refit on the test rows too. The latest rows always are."
    )
    min_score: float | None = flag(
        default=None, help=f"Exit with 3, and do not register, {_MIN_SCORE}"
    )
    max_error: float | None = flag(
        default=None, help=f"Exit with 3, and do not register, {_MAX_ERROR}"
    )
    max_cost: float | None = flag(
        needs=("costs",),
        default=None,
        help="With --costs: exit with 3, and do not register, above this test_cost.",
    )
    promote: str | None = flag(
        default=None,
        help="Move this alias to the new version if its score is higher, or its error lower.",
    )
    promote_if: str | None = flag(
        needs=("promote",),
        default=None,
        help="When the alias moves: better (the default), surely-better or not-worse.",
    )


@flags
class Resumable:
    """Resuming"""

    resume: str | None = flag(
        default=None, help="Continue the search of this run, with its settings."
    )


@flags
class SearchJobFlags(Resumable, Search):
    """The ensemble"""


@flags
class EvolveFlags(SearchJobFlags):
    max_features: int = flag(default=20, help=_MAX_FEATURES)
    crossover: str = flag(
        default="uniform", help="For hard votes: uniform, or pfc to preserve diversity."
    )


@flags
class AutovoterFlags(SearchJobFlags):
    strategy: str | None = flag(
        default=None, help="How members are proposed: tpe (the default), gp or random."
    )


@flags
class Explaining:
    """The explanation"""

    max_complexity: float | None = flag(
        default=None, help="The largest tree to consider; 15 by default."
    )
    imitate: str = flag(default="labels", help="The model's labels, or its probabilities.")
    no_constructed: bool = flag(default=False, help="Keep each split to one column.")
    query_budget: int | None = flag(
        default=None,
        help="The most made-up rows to ask the model about. By default 20,000 for each search, "
        "and more for the columns' importance.",
    )
    stability_runs: int = flag(
        default=2, help="Further searches with other seeds, to report stability."
    )


@flags
class Loading:
    """Loading the model"""

    env_manager: str = flag(
        default="auto",
        help="local, uv, virtualenv or conda; auto isolates only a model with other "
        "library versions.",
    )
    model_output: str = flag(
        default="auto", help="What the model returns: labels, probabilities or regression."
    )


@flags
class ExplainFlags(Rows, Limits, Explaining, Inheriting, Loading):
    model_uri: str | None = flag(
        default=None, help="models:/NAME/VERSION, models:/NAME@ALIAS, runs:/ID/NAME or a folder."
    )
    data_map: str | None = flag(default=None, help="A YAML file that maps model names to data.")
    min_fidelity: float | None = flag(default=None, help=_MIN_FIDELITY)
    min_class_fidelity: float | None = flag(default=None, help=_MIN_CLASS_FIDELITY)
    for_class: str | None = flag(default=None, help=_FOR_CLASS)
    tolerance: float | None = flag(
        default=None,
        help="Pick the smallest tree within this of the best, in place of the steady pick.",
    )
    feature_costs: str | None = flag(
        default=None, help="What a column adds to the complexity, as in 'age=0.5,income=2'."
    )


@flags
class MainFlags(Search, Explaining):
    search: str | None = flag(
        default=None, help="autovoter or evolve; evolve is the default for hard votes and 'thesis'."
    )
    max_features: int | None = flag(default=None, help=f"{_MAX_FEATURES} It implies evolve.")
    min_fidelity: float | None = flag(default=None, help=_MIN_FIDELITY)
    min_class_fidelity: float | None = flag(default=None, help=_MIN_CLASS_FIDELITY)
    for_class: str | None = flag(default=None, help=_FOR_CLASS)


@flags
class WatchFlags(Common, Limits, Explaining, Inheriting, Loading):
    once: bool = flag(default=False, help="Make one pass and exit.")
    interval: float = flag(default=60.0, help="Seconds between passes.")
    name_pattern: str = flag(default="*", help="Only models whose name matches, as in 'credit-*'.")
    alias: str | None = flag(default=None, help="Only versions that hold this alias.")
    force: bool = flag(default=False, help="On the first pass, redo every version that matches.")
    data_map: str | None = flag(default=None, help="A YAML file that maps model names to data.")
    model_time_limit: float = flag(
        default=900.0, help="Seconds after which a version's process is killed."
    )
    max_attempts: int = flag(default=3, help="How often a failing version is tried.")
    reference_rows: int = flag(default=5000, help=_REFERENCE_ROWS)


@flags
class TradeoffFlags(Resumable, Labelled):
    metric: str = flag(default="roc_auc", help="A scikit-learn scorer's name, or module:scorer.")
    budgets: str | None = flag(
        default=None, help="Comma-separated time budgets; each gets a whole pass."
    )
    seeds: int = flag(default=2, help="How often each search runs.")
    max_complexity: int | None = flag(
        default=None, help="The white box's largest size; by default 25, or 4 for each class."
    )
    tolerance: float = flag(default=0.01, help="The loss up to which the white box is recommended.")


@flags
class ExportFlags(Reading):
    model_uri: str | None = flag(default=None, help="One of evogrove's ensembles or surrogates.")
    format: str = flag(default="onnx", help="onnx, sql, python, or mlflow to log a saved folder.")
    dialect: str | None = flag(
        default=None, help="For sql: sqlite, duckdb, postgres, mysql, spark, bigquery or snowflake."
    )
    data: str | None = flag(
        default=None, help="Rows to check the export on; by default the reference rows."
    )
    model_name: str | None = flag(
        default=None, help="Register the exported model (onnx, mlflow) under this name."
    )
    output: str | None = flag(default=None, help="A file or folder that also gets the export.")


@flags
class PredictFlags(Reading, Loading):
    model_uri: str | None = flag(default=None, help="The model to predict with.")
    data: str | None = flag(default=None, help="The rows to score.")
    target: str | None = flag(
        default=None, help="A label column to withhold from a model without column names."
    )
    output: str | None = flag(
        default=None, help="A .csv or .parquet file for the predictions, in place of the run."
    )
    probabilities: bool = flag(default=False, help="Add a column per class.")
    intervals: bool = flag(default=False, help="Add a regression's interval: lower and upper.")
    threshold: float | None = flag(
        default=None,
        help="Predict the positive class from this probability, not as the model would.",
    )
    positive_class: str | None = flag(
        needs=("threshold", "reasons", "reasons_for"),
        default=None,
        help="The class that --threshold and --reasons are about; by default the model's own.",
    )
    rules: bool = flag(default=False, help="Add the rule that fired (surrogates).")
    reasons: int | None = flag(
        default=None, help="Add this many columns that moved each row's score the most."
    )
    reasons_for: str | None = flag(
        default=None, help="Give reasons only for the rows that get this class; 3 by default."
    )
    supporting: bool = flag(
        needs=("reasons", "reasons_for"),
        default=False,
        help="Give only reasons that speak for the answer.",
    )
    counterfactuals: int | None = flag(
        needs=("changeable",),
        default=None,
        help="Add this many small changes that get each row another answer.",
    )
    changeable: str | None = flag(
        needs=("counterfactuals",),
        default=None,
        help="The columns that those may change, each perhaps with a direction, a range or "
        "values: 'income,debt=down,rate=5..9,term=36|60'.",
    )
    for_class: str | None = flag(
        needs=("counterfactuals",),
        default=None,
        help="The class that they aim at; of two, by default the other.",
    )
    at_least: float | None = flag(
        needs=("counterfactuals",), default=None, help="The least number that they aim at."
    )
    at_most: float | None = flag(
        needs=("counterfactuals",), default=None, help="The largest number that they aim at."
    )
    glossary: str | None = flag(
        needs=("reasons", "reasons_for", "counterfactuals"),
        default=None,
        help=f"{_GLOSSARY} By default the model's own.",
    )
    background: str | None = flag(
        needs=("reasons", "reasons_for", "counterfactuals"),
        default=None,
        help="Typical rows for reasons and counterfactuals; by default the model's.",
    )
    keep: str | None = flag(
        default=None, help="Comma-separated input columns to copy, such as an ID."
    )
    n_jobs: int | None = flag(
        default=None,
        help="Worker processes; -1 is one per core. That is the default for our own models.",
    )
    scheduler: str | None = flag(default=None, help="Score on the Dask cluster at this address.")


@flags
class EvaluateFlags(Reading, Loading, Slicing):
    model_uri: str | None = flag(default=None, help="The model to evaluate.")
    data: str | None = flag(
        default=None,
        help="The rows to evaluate it on, with or without labels, or the output of `predict`.",
    )
    labels: str | None = flag(
        needs=("id_column",), default=None, help="Labels that came later, to join to --data."
    )
    id_column: str | None = flag(
        needs=("labels",),
        default=None,
        help="The column, or comma-separated columns, that --data and --labels share.",
    )
    fail_on: str | None = flag(
        default=None,
        help="Exit with 3 on the verdict 'worse', or with 'unknown' unless the model holds.",
    )
    target: str | None = flag(default=None, help="The label column; by default the model's own.")
    against: str | None = flag(default=None, help="Another model, to find where the two differ.")
    drop: str | None = flag(default=None, help="Columns whose drift is expected, such as a date.")
    reference_data: str | None = flag(
        default=None, help="Rows to measure drift from; by default those known for the model."
    )
    metric: str | None = flag(default=None, help="The main score; by default its search's.")
    positive_class: str | None = flag(
        default=None, help="The class that rates and curves are about; by default the model's own."
    )
    costs: str | None = flag(
        default=None, help="The cost of missing each class; by default its search's."
    )
    weight_column: str | None = flag(
        default=None, help="The rows' weights; by default its search's. 'none' uses none."
    )
    group_column: str | None = flag(
        default=None, help="Which rows belong together; by default its search's. 'none' uses none."
    )
    time_column: str | None = flag(
        default=None, help="When each row happened; by default its search's. 'none' uses none."
    )
    period: str | None = flag(
        default=None, help="Also give a score for each day, week, month, quarter or year."
    )
    min_score: float | None = flag(default=None, help=f"Exit with 3 {_MIN_SCORE}")
    max_error: float | None = flag(default=None, help=f"Exit with 3 {_MAX_ERROR}")
    min_fidelity: float | None = flag(
        default=None, help="Exit with 3 if the stored explanation's fidelity is lower."
    )
    max_drift: float | None = flag(
        default=None, help="Exit with 3 if a column or the predictions drift more, from 0 to 1."
    )
    output: str | None = flag(default=None, help="A folder that also gets the run's files.")


@flags
class RollbackFlags(Common):
    model_name: str | None = flag(default=None, help="The registered model.")
    alias: str | None = flag(default=None, help="The alias to give back.")


@flags
class StatusFlags(Common):
    name_pattern: str = flag(default="*", help="Only models whose name matches, as in 'credit-*'.")
    alias: str | None = flag(
        default=None, help="The alias of the versions in use; by default champion, or the latest."
    )
    output: str | None = flag(default=None, help="A folder that also gets the report.")


JOBS: dict[str, tuple[type, str]] = {
    "main": (MainFlags, "Search an ensemble, register it and explain it."),
    "evolve": (EvolveFlags, "Evolve a tree of votes over classifiers or regressors."),
    "autovoter": (AutovoterFlags, "Run the ensemble AutoML."),
    "explain": (ExplainFlags, "Explain any model with a small tree."),
    "evaluate": (EvaluateFlags, "Judge a model on new rows: scores, drift, and another model."),
    "watch": (WatchFlags, "Explain every registered version that has no explanation."),
    "status": (StatusFlags, "Show which registered models need attention, worst first."),
    "tradeoff": (TradeoffFlags, "Find out whether a white box would do."),
    "export": (ExportFlags, "Export a model as ONNX, SQL or Python."),
    "predict": (PredictFlags, "Score a file."),
    "rollback": (RollbackFlags, "Give an alias back to the version that had it before."),
}
"""Each job is the function `perform` of the module with its name."""
ALL_FLAGS = frozenset(setting.name for kind, _ in JOBS.values() for setting in fields(kind))
