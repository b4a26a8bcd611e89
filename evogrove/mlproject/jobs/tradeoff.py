"""The `tradeoff` job: does this data need a black box?"""

from dataclasses import asdict, dataclass
from functools import cached_property

import mlflow
import numpy as np
import pandas as pd
from mlflow import MlflowClient

from evogrove.components.base.errors import InputError
from evogrove.components.base.events import Callback
from evogrove.components.io.writing import write_csv
from evogrove.components.tradeoff.displays import display
from evogrove.components.tradeoff.passes import SearchResult
from evogrove.components.tradeoff.search import TradeoffSearch
from evogrove.components.tradeoff.verdict import Verdict
from evogrove.mlproject.artifacts.search_files import write_vote_tree
from evogrove.mlproject.flags import TradeoffFlags
from evogrove.mlproject.inputs.output_paths import TRADEOFF_FILES, check_output_folder
from evogrove.mlproject.inputs.rows import JobRows, load_job_rows, log_rows
from evogrove.mlproject.release import delivery
from evogrove.mlproject.result import Result
from evogrove.mlproject.search import resume
from evogrove.mlproject.search.estimators import make_search, without_repeated_cautions
from evogrove.registry import versions
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.permissions import remove_tag
from evogrove.tracking.child_runs import ChildRuns
from evogrove.tracking.progress import say
from evogrove.tracking.reports.tradeoff import curve_table, tradeoff_report
from evogrove.tracking.run import JobRun, open_run
from evogrove.tracking.stream import GenerationStream

_RECOMMENDED = "evogrove.recommended"


def perform(flags: TradeoffFlags) -> Result:
    versions.check_names(flags.model_name)
    if flags.model_name:
        versions.check_registry(aliases_for="`model_name`")
    check_output_folder(flags.output, TRADEOFF_FILES, [flags.data, flags.test_data])
    rows = load_job_rows(flags)
    search = make_search(TradeoffSearch, flags, rows, time_budget=_budgets(flags))
    goal = search.goal(rows.predicted, rows.y)
    rows = rows.with_goal(goal)
    rows.scorer(goal)  # bad test weights fail before the search
    with (
        open_run("tradeoff", f"tradeoff {rows.name}", asdict(flags)) as run,
        resume.checkpoint_folder(run, flags.resume) as checkpoint,
        ChildRuns(run.id) as children,
    ):
        log_rows(run, rows)
        search.set_params(checkpoint=checkpoint)
        say(f"Searching in run {run.id}.")
        with GenerationStream(run.id, checkpoint) as stream, without_repeated_cautions():

            def callbacks_for(name: str) -> list[Callback]:
                stream.start_thread()
                return children.start(name)

            search.fit(**rows.fit_arguments, callbacks_for=callbacks_for)
        children.stop()
        sides = {"white_box": search.white_, "non_white_box": search.other_}
        label = search.model_.label
        models = {side: rows.labelled(found.model, label) for side, found in sides.items()}
        with delivery.keeping(run, models, rows.train, flags.output) as kept:
            found = _Findings(run, flags, rows, search)
            kept.lead_with(next(iter(found.sides)))
            found.write_files()
            delivery.keep_reference_rows(run, rows.reference(flags.reference_rows))

            def publish() -> Result:
                stream.send()
                # Before any metric, since MLflow copies those of the run to each model it logs.
                uris = found.log({side: kept.log_model(side) for side in found.sides}, children)
                return found.conclude(uris, search.interrupted_ or bool(kept.signals))

            return kept.send(publish, flags.model_name, missed_gate=None)


def _budgets(flags: TradeoffFlags) -> list[float] | float | None:
    try:
        return (
            list(dict.fromkeys(map(float, flags.budgets.split(","))))
            if flags.budgets
            else flags.time_budget
        )
    except ValueError:
        raise InputError(
            f"Cannot read `budgets` {flags.budgets!r}. Give seconds, as in '30,120'."
        ) from None


@dataclass(frozen=True)
class _Findings:
    """A finished search, judged on the held-out rows."""

    run: JobRun
    flags: TradeoffFlags
    rows: JobRows
    search: TradeoffSearch

    @cached_property
    def verdict(self) -> Verdict:
        return self.search.verdict(*self.rows_tested)

    @property
    def rows_tested(self) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
        rows = self.rows
        return rows.features(rows.test), rows.test[rows.target], rows.weights(rows.test)

    @cached_property
    def sides(self) -> dict[str, SearchResult]:
        """The best white box and the best other model, with the recommended one first."""
        sides = [("white_box", self.search.white_), ("non_white_box", self.search.other_)]
        return dict(sides if self.verdict.recommend_white else sides[::-1])

    @cached_property
    def figures(self) -> dict[SearchResult, dict[str, float]]:
        """The metrics of each search's winner, and of the two sides."""
        search, figures = self.search, {}
        for found in dict.fromkeys([*search.results_, *self.sides.values()]):
            scores = search.scores_of(found.model, *self.rows_tested)
            figures[found] = {
                "size": found.best.size,
                f"cv_{search.metric_.name}": found.cv_score,
                **{f"test_{name}": value for name, value in scores.figures.items()},
            }
        return figures

    def write_files(self) -> None:
        run, search, name = self.run, self.search, self.search.metric_.name
        columns = [f"cv_{name}", f"test_{name}"]
        if self.verdict.costs:
            columns.append("test_cost")
        searches = pd.DataFrame(
            {
                "search": found.name,
                "selected": found.best.algorithm,
                "box_type": found.best.box,
                "size": found.best.size,
                "trials": len(found.trials),
            }
            | {key: self.figures[found][key] for key in columns}
            for found in search.results_
        )
        shown = display(search.white_.model, self.rows.test)
        write_vote_tree(run, next(iter(self.sides.values())).model.tree)
        title = f"Does {self.rows.name} need a black box?"
        run.write_report(tradeoff_report(title, search, self.verdict, searches, self.rows.test))
        if shown.svg:
            run.write("white_box.svg", shown.svg)
        trials = [
            (found.name, t.algorithm, t.box, t.score, t.size, str(t.tree))
            for found in search.results_
            for t in found.trials
        ]
        tables = {
            "searches": searches,
            "selections": search.selections_,
            "trials": pd.DataFrame(
                trials, columns=["search", "algorithm", "box_type", "cv_score", "size", "model"]
            ),
            "curve": curve_table(search),
            "white_box": shown.table,
        }
        for stem, table in tables.items():
            if table is not None:
                write_csv(table, run.folder / f"{stem}.csv")

    def log(self, uris: dict[str, str], children: ChildRuns) -> dict[str, str]:
        """Log the metrics, register both models if a name was given, and return their URIs."""
        run, verdict = self.run, self.verdict
        ids = {self.sides[side]: uri.removeprefix("models:/") for side, uri in uris.items()}
        score = f"trial_{self.search.trial_metric_}"
        for found, figures in self.figures.items():
            steps = [{score: trial.score, "trial_size": trial.size} for trial in found.trials]
            tags = {
                mlflow_model.BOX_TAG: found.best.box,
                "evogrove.algorithm": found.best.algorithm,
            }
            children.finish(found.name, figures, steps, tags, ids.get(found))
        low, high = verdict.interval
        metrics = {"loss": verdict.loss, "loss_low": low, "loss_high": high}
        for side, found in self.sides.items():
            metrics |= {f"{side}_{key}": value for key, value in self.figures[found].items()}
        run.log_metrics(metrics | self.figures[next(iter(self.sides.values()))])
        run.set_tags(
            {"evogrove.conclusive": verdict.conclusive, "evogrove.verdict": verdict.sentence}
        )
        if name := self.flags.model_name:
            for side in ("white_box", "non_white_box"):
                uris[side] = delivery.register(run, self.sides[side].model, uris[side], name)
        return uris

    def conclude(self, uris: dict[str, str], interrupted: bool) -> Result:
        run, search, leading = self.run, self.search, next(iter(self.sides))
        lines = [self.verdict.sentence, *(self._summary(s, uris[s]) for s in self.sides)]
        if interrupted:
            run.set_tags({"evogrove.stopped_by": "interrupt"})
            lines.append(
                "The job was interrupted, so it recommends nothing and moves no alias; "
                f"`resume='{run.id}'` continues it."
            )
        elif self.rows.leak_reason:
            lines.append(f"It recommends nothing and moves no alias: {self.rows.leak_reason}.")
            resume.discard_checkpoint(run)
        else:
            run.set_tags({_RECOMMENDED: leading})
            if self.flags.model_name:
                _recommend(self.flags.model_name, uris, leading)
            resume.discard_checkpoint(run)
        if self.flags.preset == "paper":
            picks = search.selections_.itertuples()
            lines += [
                "Selected:",
                *(f"  {p.selected} x {p.algorithm} ({p.box} box)" for p in picks),
            ]
        details = {f"{side}_uri": uri for side, uri in uris.items()} | {
            "recommended": None if interrupted or self.rows.leaks else leading,
            "verdict": self.verdict.sentence,
        }
        reports, page = {"Report": run.id}, run.update_report()
        return Result(
            run.id, run.metrics, uris[leading], details, lines, reports=reports, page=page
        )

    def _summary(self, side: str, uri: str) -> str:
        found, name = self.sides[side], self.search.metric_.name
        return (
            f"{found.best.box.capitalize()} box: test {name} "
            f"{self.figures[found][f'test_{name}']:.4f}, size {found.best.size:,}, {uri}. "
            f"It {found.model.decision_words}."
        )


def _recommend(name: str, uris: dict[str, str], recommended: str) -> None:
    """Move the aliases, and the tag, which only one version of a model has."""
    client = MlflowClient()
    numbers = {side: uri.rpartition("/")[2] for side, uri in uris.items()}
    for earlier in mlflow.search_model_versions(filter_string=f"tags.`{_RECOMMENDED}` LIKE '%'"):
        if earlier.name == name:
            remove_tag(name, earlier.version, _RECOMMENDED)
    client.set_model_version_tag(name, numbers[recommended], _RECOMMENDED, "true")
    for alias, number in (numbers | {"recommended": numbers[recommended]}).items():
        client.set_registered_model_alias(name, alias.replace("_", "-"), number)
