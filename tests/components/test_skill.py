"""Whether a small month of a rare class is told from one whose labels are shuffled."""

import numpy as np
from scipy.special import expit

from evogrove.components.targets.skill import Skill


def month(rng, rows=140, separation=1.7):
    """One row in eight is positive. The default gives an AUC of 0.89."""
    y = (np.arange(rows) % 8 == 0).astype(int)
    probabilities = expit(separation * y + rng.normal(size=rows) - 2)
    return y, np.c_[1 - probabilities, probabilities]


def test_shuffled_labels_are_like_chance_where_the_loss_is_not_yet_sure():
    rng, trials = np.random.default_rng(0), 400
    sound, shuffled = [], []
    for _ in range(trials):
        earlier = [Skill.of(*month(rng, 340)) for _ in range(5)]
        y, outputs = month(rng)
        for found, labels in ((sound, y), (shuffled, rng.permutation(y))):
            skill = Skill.of(labels, outputs)
            found.append((skill.is_lost(earlier), skill.is_like_chance(earlier)))
    assert np.mean(np.any(sound, axis=1)) <= 0.01
    surely_lost, like_chance = np.mean(shuffled, axis=0)
    assert surely_lost < 0.95 and like_chance >= 0.98


def test_rows_too_few_for_a_weak_model_to_show_its_skill_raise_no_doubt():
    rng = np.random.default_rng(0)
    earlier = [Skill.of(*month(rng, 4000, separation=0.4)) for _ in range(3)]
    y, outputs = month(rng)
    assert not Skill.of(y, outputs[:, ::-1]).is_like_chance(earlier)
    y, outputs = month(rng, 4000, separation=0)
    assert Skill.of(y, outputs).is_like_chance(earlier)
