"""Estimating equations for causal excursion effects, with participants as clusters."""

import itertools
from typing import NamedTuple

import numpy as np

from jitwin.core.arrays import Array


class Design(NamedTuple):
    """The available decisions of a trial, sorted by participant."""

    participant: Array
    outcome: Array
    arms: Array
    """Whether each treatment was given, along a second axis."""
    controls: Array
    moderators: Array
    chance: Array
    """Of the action taken, times that of a recorded outcome if gaps are weighted for."""
    numerators: Array
    """For each treatment."""

    @property
    def weights(self) -> Array:
        untreated = 1 - self.numerators.sum()
        return (untreated + self.arms @ (self.numerators - untreated)) / self.chance

    @property
    def centred(self) -> Array:
        """The controls, and then the moderators times each centred treatment."""
        return np.hstack([self.controls, self.moderated(self.arms - self.numerators)])

    def moderated(self, arms: Array) -> Array:
        return np.hstack([arm[:, None] * self.moderators for arm in arms.T])


class Solution(NamedTuple):
    """Coefficients of the controls, and then of the treatments."""

    coefficients: Array
    instruments: Array
    residuals: Array
    gradient: Array
    bread: Array

    @property
    def scores(self) -> Array:
        return self.instruments * self.residuals[:, None]

    def covariances(self, participant: Array, scores: Array) -> tuple[Array, Array]:
        """From each person's score: the plain sandwich, and that of Mancl and DeRouen (2001).

        Woodbury's identity spares their correction a rows-by-rows matrix.
        """
        leverages = np.zeros((len(scores), *self.bread.shape))
        starts = np.flatnonzero(np.diff(participant, prepend=-1))
        for start, end in itertools.pairwise([*starts, len(participant)]):
            leverages[participant[start]] = self.instruments[start:end].T @ self.gradient[start:end]
        plain = np.linalg.solve(self.bread, scores.T).T
        corrected = np.linalg.solve(self.bread - leverages, scores[..., None])[..., 0]
        return plain.T @ plain, corrected.T @ corrected


def wcls(design: Design) -> Solution:
    """Weighted and centred least squares (Boruvka and others, 2018)."""
    columns = design.centred
    weighted = design.weights[:, None] * columns
    bread = weighted.T @ columns
    coefficients = np.linalg.solve(bread, weighted.T @ design.outcome)
    residuals = design.outcome - columns @ coefficients
    return Solution(coefficients, weighted, residuals, columns, bread)


def emee(design: Design) -> Solution:
    """The estimator of marginal excursion effects on a binary outcome (Qian and others, 2021)."""
    effect_columns = design.moderated(design.arms)
    log_mean_columns = np.hstack([design.controls, effect_columns])
    weighted = design.weights[:, None] * design.centred
    split = design.controls.shape[1]
    coefficients = np.zeros(weighted.shape[1])
    coefficients[0] = np.log(design.outcome.mean())
    for _ in range(200):
        mean = np.exp(log_mean_columns @ coefficients)
        blip = np.exp(-effect_columns @ coefficients[split:])
        slopes = np.hstack(
            [mean[:, None] * design.controls, design.outcome[:, None] * effect_columns]
        )
        instruments, residuals = blip[:, None] * weighted, design.outcome - mean
        bread = instruments.T @ slopes
        step = np.linalg.solve(bread, instruments.T @ residuals)
        size = np.abs(log_mean_columns @ step).max()
        if size < 1e-11:
            gradient = mean[:, None] * log_mean_columns
            return Solution(coefficients, instruments, residuals, gradient, bread)
        coefficients = coefficients + step / max(1.0, size)
    raise np.linalg.LinAlgError


def by_person(who: Array, values: Array, people: int) -> Array:
    """Sums of rows. Each person's are together."""
    starts, sums = np.flatnonzero(np.diff(who, prepend=-1)), np.zeros((people, *values.shape[1:]))
    if len(starts):
        sums[who[starts]] = np.add.reduceat(values, starts)
    return sums
