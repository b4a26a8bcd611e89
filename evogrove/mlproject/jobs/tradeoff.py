"""The `tradeoff` job: does this data need a black box?"""

from dataclasses import dataclass, replace
from functools import cached_property

import mlflow
import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.events import Callback
from evogrove.components.ensembles.words import decision_of
from evogrove.components.surrogates.subject import Subject
from evogrove.components.tradeoff.displays import display
from evogrove.components.tradeoff.passes import SearchResult
from evogrove.components.tradeoff.search import TradeoffSearch
from evogrove.components.tradeoff.verdict import Verdict
from evogrove.mlproject.flags import TradeoffFlags
from evogrove.mlproject.jobs import resume
from evogrove.mlproject.jobs.from_flags import make_search, read_and_split
from evogrove.mlproject.jobs.output_paths import TRADEOFF_FILES, check_output_folder
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import publish
from evogrove.mlproject.steps.assess import vote_files
from evogrove.mlproject.steps.delivery import delivering
from evogrove.mlproject.steps.findings import Findings
from evogrove.mlproject.steps.search import labelled, scorer_for, search
from evogrove.mlproject.steps.split import Split
from evogrove.registry import record, versions
from evogrove.registry.packaging.tags import BOX_TAG
from evogrove.registry.permissions import remove_tag
from evogrove.tracking.child_runs import ChildRuns
from evogrove.tracking.progress import say
from evogrove.tracking.reports.tradeoff import curve_table, tradeoff_report
from evogrove.tracking.run import JobRun, open_run
from evogrove.tracking.stream import GenerationStream

_RECOMMENDED = "evogrove.recommended"
_SIDES = ("white_box", "non_white_box")


def perform(flags: TradeoffFlags) -> Result:
    versions.check_names(flags.model_name)
    if flags.model_name:
        versions.check_registry(aliases_for="`model_name`")
    check_output_folder(flags.output, TRADEOFF_FILES, [flags.data, flags.test_data])
    split = read_and_split(flags)
    estimator = make_search(TradeoffSearch, flags, split, time_budget=_budgets(flags))
    scorer = scorer_for(estimator, split)
    with (
        open_run("tradeoff", f"tradeoff {split.name}", vars(flags)) as run,
        resume.checkpoint_folder(run, flags.resume) as checkpoint,
        ChildRuns(run.id) as children,
    ):
        publish.log_split(run, split)
        say(f"Searching in run {run.id}.")
        with GenerationStream(run.id, checkpoint) as stream:

            def callbacks_for(name: str) -> list[Callback]:
                stream.start_thread()
                return children.start(name)

            search(estimator.set_params(checkpoint=checkpoint), split, callbacks_for=callbacks_for)
        children.stop()
        with delivering(run, split.train, flags.output) as delivery:
            found = _Compared(split, estimator)
            models = {
                side: labelled(
                    each.model,
                    estimator.model_.label,
                    split,
                    scorer.score(each.model.predictions(split.test)),
                )
                for side, each in found.sides.items()
            }
            delivery.include(stream)
            delivery.keep(models)
            delivery.mark(found.leading, None, flags.model_name)
            findings = found.findings
            publish.write_findings(run, findings, page := publish.render(findings.report, None))
            publish.keep_reference_rows(run, split.reference(flags.reference_rows))

            def log() -> Result:
                # Before any metric, since MLflow copies those of the run to each model it logs.
                uris = {side: delivery.log_model(side, run) for side in models}
                found.finish_children(children, uris)
                publish.log_findings(run, findings)
                for side in _SIDES if flags.model_name else ():
                    uris[side] = publish.register(
                        run, models[side], uris[side], str(flags.model_name)
                    ).uri
                interrupted = estimator.interrupted_ or bool(delivery.signals)
                return replace(
                    _conclude(run, found, uris, flags.model_name, interrupted), page=page
                )

            return delivery.send(log)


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
class _Compared:
    """A finished search, judged on the held-out rows."""

    split: Split
    search: TradeoffSearch

    @cached_property
    def verdict(self) -> Verdict:
        return self.search.verdict(*self.rows_tested)

    @property
    def rows_tested(self) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None, np.ndarray | None]:
        split, test = self.split, self.split.test
        return (
            split.features(test),
            split.labels(test),
            split.weights(test),
            split.test_structure.units,
        )

    @property
    def leading(self) -> str:
        return next(iter(self.sides))

    @cached_property
    def sides(self) -> dict[str, SearchResult]:
        """The best white box and the best other model, with the preferred one first."""
        sides = list(zip(_SIDES, (self.search.white_, self.search.other_), strict=True))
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

    @property
    def findings(self) -> Findings:
        split, search, verdict, name = (
            self.split,
            self.search,
            self.verdict,
            self.search.metric_.name,
        )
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
        shown = display(search.white_.model, split.test)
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
        files = {f"{stem}.csv": table for stem, table in tables.items() if table is not None}
        files |= vote_files(self.sides[self.leading].model.tree)
        if picture := display(search.white_.model, split.test, split.rows.target).svg:
            files["white_box.svg"] = picture
        metrics = dict(
            zip(("loss", "loss_low", "loss_high"), (verdict.loss, *verdict.interval), strict=True)
        )
        for side, found in self.sides.items():
            metrics |= {f"{side}_{key}": value for key, value in self.figures[found].items()}
        return Findings(
            metrics | self.figures[self.sides[self.leading]],
            files,
            [verdict.sentence],
            tradeoff_report(split.name, split.rows.target, search, verdict, searches, split.test),
            tags={"evogrove.conclusive": verdict.conclusive, "evogrove.verdict": verdict.sentence},
        )

    def finish_children(self, children: ChildRuns, uris: dict[str, str]) -> None:
        ids = {self.sides[side]: uri.removeprefix("models:/") for side, uri in uris.items()}
        score = f"trial_{self.search.trial_metric_}"
        for found, figures in self.figures.items():
            steps = [{score: trial.score, "trial_size": trial.size} for trial in found.trials]
            tags = {
                BOX_TAG: found.best.box,
                "evogrove.algorithm": found.best.algorithm,
            }
            children.finish(found.name, figures, steps, tags, ids.get(found))

    def summary(self, side: str, uri: str) -> str:
        found, name = self.sides[side], self.search.metric_.name
        return (
            f"{found.best.box.capitalize()} box: test {name} "
            f"{self.figures[found][f'test_{name}']:.4f}, size {found.best.size:,}, {uri}. "
            f"It {decision_of(found.model, Subject(self.split.rows.target).named)}."
        )


def _conclude(
    run: JobRun, found: _Compared, uris: dict[str, str], name: str | None, interrupted: bool
) -> Result:
    """Move the aliases. A model is recommended only on evidence."""
    lines = [found.verdict.sentence, *(found.summary(side, uris[side]) for side in found.sides)]
    recommended = None
    if interrupted:
        run.set_tags({"evogrove.stopped_by": "interrupt"})
        lines.append(
            "The job was interrupted, so it recommends nothing and moves no alias; "
            f"`resume='{run.id}'` continues it."
        )
    elif found.split.leak_reason:
        lines.append(f"It recommends nothing and moves no alias: {found.split.leak_reason}.")
    else:
        recommended = found.leading if found.verdict.conclusive else None
        run.set_tags({_RECOMMENDED: recommended} if recommended else {})
        if name:
            _move_aliases(run, name, uris, recommended)
    if not interrupted:
        resume.discard_checkpoint(run)
    if found.search.preset == "paper":
        picks = found.search.selections_.itertuples()
        lines += ["Selected:", *(f"  {p.selected} x {p.algorithm} ({p.box} box)" for p in picks)]
    details = {f"{side}_uri": uri for side, uri in uris.items()}
    verdict = {"recommended": recommended, "verdict": found.verdict.sentence}
    return Result(
        run.id,
        run.metrics,
        uris[found.leading],
        details | verdict,
        lines,
        reports={"Report": run.id},
    )


def _move_aliases(run: JobRun, name: str, uris: dict[str, str], recommended: str | None) -> None:
    """Move the aliases, and the tag, which only one version of a model has."""
    if recommended:
        for earlier in mlflow.search_model_versions(
            filter_string=f"tags.`{_RECOMMENDED}` LIKE '%'"
        ):
            if earlier.name == name:
                remove_tag(name, earlier.version, _RECOMMENDED)
        uris = uris | {"recommended": uris[recommended]}
    for side, uri in uris.items():
        version, alias = versions.registered_version(uri), side.replace("_", "-")
        assert version
        holder = versions.alias_holder(name, alias)
        if holder is None or holder.version != version.version:
            record.move_alias(version, alias, run.id, holder and str(holder.version))
        if side == "recommended":
            record.set_tags(version, "", {_RECOMMENDED: True})
