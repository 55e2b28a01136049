"""Swaps one coefficient's wide prior for a mixture, such as "zero, or else about this large"."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitwin.core.arrays import Array


class Component(NamedTuple):
    weight: float
    mean: float
    sd: float


def averaged(
    mean: Array, covariance: Array, index: int, prior_sd: float, mixture: Sequence[Component]
) -> tuple[Array, Array]:
    """The mean and covariance of all coefficients, averaged over the mixture's models.

    Unlike a test, this keeps the doubt about a term that the data can neither show nor rule out.
    """
    variance = covariance[index, index]
    information, score = max(1 / variance - prior_sd**-2, 0), mean[index] / variance
    weights, centres, sds = np.transpose(mixture)
    shrink, slope = 1 / (1 + information * sds**2), score - information * centres
    evidence = centres * (score - information * centres / 2)
    evidence += (np.log(shrink) + shrink * (sds * slope) ** 2) / 2
    weights = weights * np.exp(evidence - evidence.max())
    means = centres + shrink * sds**2 * slope
    new_mean = np.average(means, weights=weights)
    new_variance = np.average(shrink * sds**2 + (means - new_mean) ** 2, weights=weights)
    along = covariance[index] / variance
    change = max(new_variance, 1e-6 * variance) - variance
    return mean + along * (new_mean - mean[index]), covariance + change * np.outer(along, along)
