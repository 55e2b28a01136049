"""Fits a population's response to several people's meals, by empirical Bayes.

Least squares over everyone gives the saturation and a start. Then each round finds every person's
posterior, and from those the population's means and spreads, the terms' weights and the residuals'
covariance. The paper's prior counts as one more person, so what the data lack stays as it was.
"""

from collections.abc import Sequence

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.models.glucose.observed import Observed
from jitwin.models.glucose.priors import real_response, wandering, with_residuals
from jitwin.models.glucose.response import Body, Response
from jitwin.models.glucose.store import Population

_ROUNDS = 12
_MOST_PER_GRAM = 1.0
_WIDTHS = np.arange(8.0, 41.0, 2.0)
_SATURATIONS = (0.0, 1 / 400, 1 / 200, 1 / 100, 1 / 50, 1 / 25)
_PENALTIES = 2.0 ** np.arange(12)
_ASSUMED_MEALS = 10
"""How many meals' worth of weight the assumed covariance of residuals gets."""


def fit_group(people: Sequence[Observed], peak_delay: float = 3.0) -> Population:
    assumed = real_response().replace(peak_delay=peak_delay)
    response = _least_squares(_with_occasions(assumed, people), people)
    for _ in range(_ROUNDS):
        posteriors = (person.posterior(response) for person in people)
        means, sds = np.swapaxes([(own.mean(), own.sd()) for own in posteriors], 0, 1)
        informed = 1 + np.sum(np.maximum(1 - (sds[:, :4] / response.sd) ** 2, 0), axis=0)
        response = _with_terms(response, people, [Body(*row) for row in means])
        response = _with_spreads(response, assumed, means, sds, informed)
    if abs(response.mean[0]) > _MOST_PER_GRAM or response.mean[2] > 2 * _WIDTHS[-1]:
        raise JitwinError("the meals are too few, or too alike, to settle the response.")
    return Population(
        response=response,
        mean_se=response.sd / np.sqrt(informed),
        people=len(people),
        meals=sum(len(person.grams) for person in people),
        walks=sum(int(np.sum(person.minutes > 0)) for person in people),
    )


def _with_occasions(response: Response, people: Sequence[Observed]) -> Response:
    """With how baselines and slopes vary."""
    baselines = [person.occasion.baseline for person in people]
    slopes = np.concatenate([person.occasion.slope for person in people])
    _, between, within = response.baseline
    means, counts = np.array([(own.mean(), len(own)) for own in baselines]).T
    squares = sum(len(own) * own.var() for own in baselines)
    within = np.sqrt((squares + within**2) / (np.sum(counts - 1) + 1))
    spread = max(np.sum((means - means.mean()) ** 2) - np.sum(within**2 / counts), 0)
    between = np.sqrt((spread + between**2) / len(people))
    return response.replace(
        baseline=np.array([means.mean(), between, within]),
        slope=np.array([slopes.mean(), slopes.std()]),
        skew=np.array([0.0, _skewness(np.concatenate([own - own.mean() for own in baselines]))]),
    )


def _least_squares(response: Response, people: Sequence[Observed]) -> Response:
    """One meal bell for everyone, beside the terms other than the dose. Walks have the prior's."""
    typical = Body(*np.append(response.mean, [0, 0]))
    grams = np.concatenate([person.grams for person in people])
    unwalked = np.concatenate(
        [p.rise - p.expected(response, typical._replace(per_gram=np.zeros(()))) for p in people]
    )
    basis, fits = np.linalg.qr(_terms(response, people)[:, 1:3])[0], []
    for width in _WIDTHS:
        shapes = [p.timing.eat_shares @ response.bells(width, p.timing.eats_at) for p in people]
        for saturation in _SATURATIONS:
            dose = response.replace(saturation=saturation).dose(grams)
            bells = dose[:, None] * np.concatenate(shapes)
            bells -= basis @ (basis.T @ bells)
            height = np.sum(bells * unwalked) / np.sum(bells**2)
            fits.append((height**2 * np.sum(bells**2), height, width, saturation))
    _, height, width, saturation = max(fits)
    mean = np.array([height, response.mean[1], width, response.mean[3]])
    return response.replace(mean=mean, saturation=saturation)


def _terms(response: Response, people: Sequence[Observed]) -> Array:
    """Axes: meal, term."""
    each = (response.terms(response.dose(person.grams), person.occasion) for person in people)
    return np.concatenate([np.column_stack(terms) for terms in each])


def _with_terms(response: Response, people: Sequence[Observed], bodies: list[Body]) -> Response:
    """A ridge regression of what the bells leave, with the best penalty for meals left out."""
    bare, terms = response.replace(weights=0 * response.weights), _terms(response, people)
    pairs = zip(people, bodies, strict=True)
    left = np.concatenate([person.rise - person.expected(bare, body) for person, body in pairs])
    scales, fits = np.maximum(np.sqrt(np.mean(terms**2, axis=0)), 0.1), []
    for penalty in _PENALTIES:
        solver = np.linalg.solve(terms.T @ terms + penalty * np.diag(scales**2), terms.T)
        weights, leverage = solver @ left, np.sum(terms * solver.T, axis=1)
        fits.append((weights, (left - terms @ weights) / (1 - leverage[:, None])))
    weights, residuals = min(fits, key=lambda fit: np.sum(fit[1] ** 2))
    optimism = np.sqrt(np.sum(residuals**2) / np.sum((left - terms @ weights) ** 2))
    response = response.replace(weights=weights, spread_weights=_spread_weights(terms, residuals))
    spreads = np.concatenate([response.spread(p.grams, p.occasion) for p in people])
    assumed = _ASSUMED_MEALS * np.mean(residuals**2) * wandering()
    response = with_residuals(response, residuals.T @ residuals + assumed)
    skew = np.array([_skewness(residuals / spreads[:, None]), response.skew[1]])
    root = optimism / np.sqrt(np.mean(spreads**2)) * response.residual_root
    return response.replace(residual_root=root, skew=skew)


def _spread_weights(terms: Array, residuals: Array) -> Array:
    """A ridge regression of each meal's log root mean square."""
    centred, sizes = terms - terms.mean(axis=0), np.log(np.mean(residuals**2, axis=1) + 0.01) / 2
    penalty = _ASSUMED_MEALS * np.diag(np.maximum(centred.var(axis=0), 0.1))
    return np.linalg.solve(centred.T @ centred + penalty, centred.T @ sizes)


def _skewness(values: Array) -> float:
    """Over all columns. Few meals shrink it to 0, which takes lows to be as likely as highs."""
    scores = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)
    return float(np.clip(np.mean(scores**3), 0, 1.5) * len(values) / (len(values) + _ASSUMED_MEALS))


def _with_spreads(
    response: Response, assumed: Response, means: Array, sds: Array, informed: Array
) -> Response:
    """From each person's posterior means and SDs, in the order of `Body`.

    `informed` is how many people's worth of information each mean has. Dividing by that, and not by
    their count, is a Newton step, so weak data do not hold the mean back at its start.
    """
    count = len(means) + 1
    pull = np.sum(means[:, :4] - response.mean, axis=0) + assumed.mean - response.mean
    mean = response.mean + np.clip(pull / informed, -response.sd, response.sd)
    squares = np.sum((means[:, :4] - response.mean) ** 2 + sds[:, :4] ** 2, axis=0) + assumed.sd**2
    variance = np.mean(means[:, 4] ** 2 + sds[:, 4] ** 2)
    spread = (
        len(means) * (variance - means[:, 4].mean() ** 2) / variance + 0.5 / assumed.noise_df
    ) / count
    return response.replace(
        mean=mean,
        sd=np.sqrt(squares / count),
        noise_scale=float(np.sqrt(variance)),
        noise_df=float(1 / (2 * spread)),  # A chi's squared relative SD is about 1 / (2 df).
    )
