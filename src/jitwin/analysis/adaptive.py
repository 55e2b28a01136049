"""The adaptive sandwich (Zhang, Janson and Murphy, 2022), for a pooled Bayesian linear learner.

A person moves the estimate through their own rows, and through what those rows taught the learner
that then treated everyone. The second part is found by going backward through the updates, so the
stacked system of all updates is never formed.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitwin.analysis.estimators import by_person
from jitwin.core.arrays import Array
from jitwin.models.linear import Prior

_STEP = 1e-5


class Learning(NamedTuple):
    """How a learner went through a trial with one treatment. Arrays have each row of its table."""

    participant: Array
    treated: Array
    version: Array
    """The updates before the decision. It is 0 where no update had a bearing on it."""
    learned: Array
    """The first update that had the row."""
    columns: Array
    slopes: Array
    """Of the columns, by the chance of treatment."""
    reward: Array
    """Like the columns and their slopes, it is 0 in rows that were not used."""
    features: Array
    """Those of the effect, whose coefficients come last."""
    prior: Prior
    chance: Callable[[Array, Array], Array]
    """Of treatment, from the mean and the variance of the effect."""

    def posteriors(self) -> tuple[Array, Array]:
        """The mean and the covariance, before any update and after each."""
        batches = [(self.columns[rows], self.reward[rows]) for rows in self.by(self.learned)]
        outer = np.cumsum([columns.T @ columns for columns, _ in batches], axis=0)
        cross = np.cumsum([reward @ columns for columns, reward in batches], axis=0)
        precision, shift = self.prior.updated(outer, cross)
        covariance = np.linalg.inv(precision)
        return np.einsum("uij,uj->ui", covariance, shift), covariance

    def by(self, update: Array) -> list[Array]:
        """The rows of each update, up to the last that decided anything."""
        order = np.argsort(update, kind="stable")
        return np.split(
            order, np.searchsorted(update[order], 1 + np.arange(self.version.max() + 1))
        )[:-1]

    def chances(self) -> Array:
        """What the learner must have given in each row."""
        found, size = np.empty(len(self.version)), self.features.shape[1]
        for rows, mean, covariance in zip(self.by(self.version), *self.posteriors(), strict=True):
            own = self.features[rows]
            variance = np.sum(own @ covariance[-size:, -size:] * own, axis=1)
            found[rows] = self.chance(own @ mean[-size:], variance)
        return found


def adjusted_scores(learning: Learning, scores: Array) -> Array:
    """Each person's score, from each row's. Those hold the inverse of their action's chance."""
    who, columns, reward = learning.participant, learning.columns, learning.reward
    people, size = who.max() + 1, learning.features.shape[1]
    (means, covariances), decided = learning.posteriors(), learning.by(learning.version)
    batches, noise = learning.by(learning.learned), learning.prior.noise_sd**2
    joined = np.c_[columns, reward]

    def grams(rows: Array) -> Array:
        return by_person(who[rows], joined[rows, :, None] * joined[rows, None, :], people)

    totals, counts = functools.reduce(np.add, map(grams, batches)), np.zeros((len(batches), people))
    for update, rows in enumerate(batches):
        counts[update:] += np.bincount(who[rows], columns[rows, 0] != 0, people)
    # How the scores' sum changes with a row's outer product, by the first update that has the row.
    pulls = np.zeros((len(batches) + 1, scores.shape[1], *totals.shape[1:]))
    adjusted = by_person(who, scores, people)
    for update in range(len(batches) - 1, 0, -1):
        rows, mean = decided[update], means[update]
        leverage = learning.features[rows] @ covariances[update, -size:]
        effect = learning.features[rows] @ mean[-size:]
        variance = np.sum(leverage[:, -size:] * learning.features[rows], axis=1)
        chance, by_mean, by_variance = _with_slopes(learning.chance, effect, variance)

        surprise = (learning.treated[rows] - chance) / (chance * (1 - chance))
        moved = (adjusted[who[rows]] - scores[rows]) * surprise[:, None]
        later = pulls[np.minimum(learning.learned[rows], len(batches)), :, :-1]
        moved += 2 * np.einsum("ri,rpij,rj->rp", learning.slopes[rows], later, joined[rows])

        toward = by_mean[:, None] * np.append(-mean, 1.0)
        toward[:, :-1] -= by_variance[:, None] * leverage
        pull = np.zeros(pulls.shape[1:])
        pull[:, :-1] = (moved.T[:, None, :] * leverage.T) @ toward / noise
        pulls[update] = pulls[update + 1] + (pull + pull.mT) / 2

        taught, present = np.einsum("pij,nij->np", pull, totals), counts[update] > 0
        adjusted[present] += taught[present] - taught.sum(axis=0) / max(present.sum(), 1)
        totals = totals - grams(batches[update])
    return adjusted


def _with_slopes(chance: Callable[..., Array], mean: Array, variance: Array) -> list[Array]:
    step, stretch = _STEP * np.sqrt(variance), _STEP * variance
    return [
        chance(mean, variance),
        (chance(mean + step, variance) - chance(mean - step, variance)) / (2 * step),
        (chance(mean, variance + stretch) - chance(mean, variance - stretch)) / (2 * stretch),
    ]
