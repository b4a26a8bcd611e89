"""How often the judge is wrong, by simulation: `python -m benchmarks.judge`.

A made-up model sees the signal through noise. In a sound trial the noise stays as it was. In a
degraded one it grows until the true loss is twice the margin.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from benchmarks.harness.runner import ROOT
from benchmarks.harness.statistics import markdown
from evogrove.components.evaluation.degradation import deciding, margin_of
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.surrogates.subject import Subject
from evogrove.components.targets.metrics import Metric
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Numbers
from evogrove.mlproject.steps.earlier_scores import EarlierScores
from evogrove.mlproject.steps.promotion import passes
from evogrove.mlproject.steps.verdicts import model_trends

TASKS = {"two like classes": 0.5, "a class of 5%": 0.05, "numbers": None}
NOISE = 0.6
GROUP_SIZE = 40


@dataclass(frozen=True)
class World:
    """`share` is that of the positive class. In groups, half of each variance is the group's."""

    share: float | None
    grouped: bool

    def draw(self, rng, rows):
        values = rng.normal(size=rows)
        if self.grouped:
            values = (values + rng.normal(size=rows // GROUP_SIZE).repeat(GROUP_SIZE)) / 2**0.5
        return values

    def scores(self, rng, rows, *noises):
        """Score a model with each of the `noises`, on the same new rows."""
        signal, shared = self.draw(rng, rows), self.draw(rng, rows)
        groups = np.arange(rows) // GROUP_SIZE if self.grouped else None
        seen = [signal + n * (0.9 * shared + 0.19**0.5 * self.draw(rng, rows)) for n in noises]
        if self.share is None:
            scorer = Scorer(Numbers(), signal, None, NumberMetric("rmse"), groups=groups)
            found = [scorer.score(Predictions(each, "regression")) for each in seen]
        else:
            cut, target = stats.norm.isf(self.share), Classes(np.arange(2))
            metric = Metric("f1_macro", target.labels)
            scorer = Scorer(target, 1 * (signal > cut), None, metric, None, 1, groups)
            chances = [
                special.expit(each - cut * np.hypot(1, n))
                for each, n in zip(seen, noises, strict=True)
            ]
            found = [
                scorer.score(Predictions.from_probabilities(pd.DataFrame({0: 1 - p, 1: p})))
                for p in chances
            ]
        judged = (scorer.metric.name, "roc_auc")
        return [
            replace(s, measures={k: m for k, m in s.measures.items() if k in judged}) for s in found
        ]

    @cached_property
    def degraded_noise(self):
        def true_score(noise):
            [scores] = self.scores(np.random.default_rng(0), 400_000, noise)
            return scores.signed(scores.main), scores.main

        sound, metric = true_score(NOISE)
        wanted = sound - 2 * margin_of(metric, metric.shown(sound))
        return optimize.brentq(lambda noise: true_score(noise)[0] - wanted, NOISE, 5, xtol=1e-3)

    def trial(self, rng, test_rows, new_rows):
        [then] = self.scores(rng, test_rows, NOISE)
        earlier = EarlierScores(then.summary, "when trained")
        sound, degraded = (
            deciding(model_trends(scores, earlier, Subject(None)))[1]
            for scores in self.scores(rng, new_rows, NOISE, self.degraded_noise)
        )
        champion, *challengers = self.scores(rng, test_rows, NOISE, NOISE, self.degraded_noise)
        metric = champion.main
        margin = margin_of(metric, champion.value(metric))
        alike, worse = (
            passes("not-worse", each.lead_over(champion, metric), margin)[0] for each in challengers
        )
        return {
            "false worse": sound == "worse",
            "false holds": degraded == "holds",
            "false promotion": worse,
            "rightly holds": sound == "holds",
            "rightly worse": degraded == "worse",
            "rightly promoted": alike,
        }

    def rates(self, trials, test_rows=480, new_rows=800):
        rng, counts = np.random.default_rng(1), Counter()
        for _ in range(trials):
            counts.update(
                {name: int(hit) for name, hit in self.trial(rng, test_rows, new_rows).items()}
            )
        return {name: count / trials for name, count in counts.items()}


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--trials", type=int, default=200)
    trials = command.parse_args().trials
    table = pd.DataFrame(
        {
            f"{task}, {'in groups' if grouped else 'independent'}": World(share, grouped).rates(
                trials
            )
            for task, share in TASKS.items()
            for grouped in (False, True)
        }
    )
    text = (
        f"# The judge\n\nWritten by `python -m benchmarks.judge`. Shares of {trials} trials, "
        f"each with 480 test rows and 800 new ones. A group has {GROUP_SIZE} rows.\n\n"
        f"{markdown(table.T, 3)}\n"
    )
    (ROOT / "benchmarks" / "results" / "judge.md").write_text(text)
    print(text)
