"""A regression in which each person's coefficients lie around the population's.

People are independent given the population, so each is summed out alone, and the cost is linear in
their number. Their covariance is never inverted, and may be singular.
"""

from typing import NamedTuple

from jitwin.core.arrays import Array, namespace
from jitwin.models.linear import Gaussian, Prior, Sums

_LEAST_NOISE = 1e-3
"""As a share of the SD before. A reward that never varied would otherwise leave none."""


class Posterior(NamedTuple):
    population: Gaussian
    people: Gaussian
    departures: Gaussian
    """Of each person from the population."""


class Hierarchy(NamedTuple):
    prior: Prior
    between: Array
    """The covariance of people's coefficients."""

    def posterior(self, sums: Sums) -> Posterior:
        """`sums` starts with the participant axis."""
        xp, noise = namespace(sums.outer), self.prior.noise_sd**2
        identity = xp.eye(len(self.between))
        passed = xp.linalg.inv(identity + sums.outer / noise @ self.between)
        cross = _times(passed, sums.cross)
        precision, shift = self.prior.updated(xp.sum(passed @ sums.outer, 0), xp.sum(cross, 0))
        covariance = xp.linalg.inv((precision + precision.T) / 2)
        mean, own, pull = covariance @ shift, self.between @ passed, identity - passed
        means = mean @ passed + cross / noise @ self.between
        return Posterior(
            Gaussian(mean, covariance),
            Gaussian(means, own + passed.mT @ covariance @ passed),
            Gaussian(means - mean, own + pull.mT @ covariance @ pull),
        )

    def refined(self, sums: Sums, free: Array, shared: Array) -> "Hierarchy":
        """One step of EM on the variances, which never lowers the marginal likelihood.

        `free` marks the entries of `between` to estimate, and `shared` the coefficients that have
        one prior variance to estimate.
        """
        xp, (population, people, departures) = namespace(sums.outer), self.posterior(sums)
        seen, rows = sums.rows > 0, sums.rows.sum()
        between = xp.sum(seen[:, None, None] * _moments(departures), 0) / xp.maximum(seen.sum(), 1)
        errors = sums.squares.sum() - 2 * xp.sum(people.mean * sums.cross)
        errors += xp.sum(sums.outer * _moments(people))
        least = (_LEAST_NOISE * self.prior.noise_sd) ** 2
        noise_sd = xp.sqrt(xp.maximum(errors / xp.maximum(rows, 1), least))
        spread = xp.sum(shared * xp.diag(_moments(population))) / xp.maximum(shared.sum(), 1)
        prior = self.prior._replace(
            sd=xp.where(shared, xp.sqrt(spread), self.prior.sd),
            noise_sd=xp.where(rows > len(shared), noise_sd, self.prior.noise_sd),
        )
        return Hierarchy(
            prior, xp.where(seen.any(), free * (between + between.T) / 2, self.between)
        )


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices * vectors[..., None, :]).sum(axis=-1)


def _moments(gaussian: Gaussian) -> Array:
    return gaussian.covariance + gaussian.mean[..., None] * gaussian.mean[..., None, :]
