"""Responses to start from where no group's data have been fitted."""

import numpy as np

from jitwin.core.arrays import Array
from jitwin.models.glucose.curve import TIMES
from jitwin.models.glucose.response import TERMS, Response

PAPER_MEAN = (0.047, -0.148, 19.07, 6.22)
PAPER_SD = (0.028, 0.035, 1.91, 0.39)
"""From four healthy people with six lunches each (Hotta and others, 2026)."""
VAGUE_MEAN, VAGUE_SD = (0.0, 0.0, 20.0, 10.0), (1.0, 1.0, 5.0, 4.0)
_HEEDED, _HEEDED_WITH_WALK = 2, 5
"""How many principal components of correlated residuals a posterior heeds. Finer ones say more
about how a curve differs from a bell than about its size, but a walk's narrow bell needs them."""


def papers_response(baseline: float = 5.5) -> Response:
    """Bells on a known baseline, read with independent noise."""
    return Response(
        mean=np.array(PAPER_MEAN),
        sd=np.array(PAPER_SD),
        noise_scale=1.0,
        noise_df=1.0,
        residual_root=np.eye(len(TIMES)),
        whitener=np.eye(len(TIMES)),
        baseline=np.array([baseline, 0.0, 0.0]),
        slope=np.zeros(2),
        weights=np.zeros((len(TERMS), len(TIMES))),
        spread_weights=np.zeros(len(TERMS)),
        skew=np.zeros(2),
        heeded_without_walk=len(TIMES),
        residual_is_sensor=True,
    )


def real_response() -> Response:
    """The paper's prior, for real people: baselines vary, and residuals wander."""
    response = papers_response().replace(
        baseline=np.array([5.5, 1.0, 0.6]), noise_df=4.0, noise_scale=1.2
    )
    return with_residuals(response, wandering())


def wandering() -> Array:
    """The covariance of a smooth curve that starts at 0 and forgets its past within an hour."""
    gap = np.sqrt(3) * np.abs(TIMES[:, None] - TIMES) / 45
    matern = (1 + gap) * np.exp(-gap)
    covariance = matern - np.outer(matern[0], matern[0]) + 0.01 * np.eye(len(TIMES))
    return covariance / covariance.diagonal().mean()


def with_residuals(response: Response, covariance: Array) -> Response:
    """Scales the covariance so that a noise SD is the residuals' root mean square."""
    variances, axes = np.linalg.eigh(covariance / covariance.diagonal().mean())
    variances, axes = variances[::-1], axes[:, ::-1]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(TIMES))])
    return response.replace(
        residual_root=(axes * np.sqrt(variances)).T,
        whitener=(axes / np.sqrt(variances))[:, :_HEEDED_WITH_WALK],
        heeded_without_walk=_HEEDED,
        residual_is_sensor=False,
    )
