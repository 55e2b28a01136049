"""The second stage: glucose after a meal, and what meals say of a person's response.

Each intake and each walk adds a bell to the baseline. Given the bells' widths and the noise, their
two heights are Gaussian and integrate out, which leaves a grid of three dimensions.
"""

from typing import NamedTuple, Self

import numpy as np

from jitwin.core.arrays import Array, Floats, computed_once, namespace
from jitwin.core.tree import Tree, static
from jitwin.models.glucose.curve import TIMES, Curve
from jitwin.models.grid import Grid, posterior_grid

TERMS = ("dose", "baseline", "slope", "morning")
"""What else may shape a curve. Each has a weight at each of `TIMES`."""
REFERENCE_GRAMS = 50.0
_MORNING = (4, 11)
_NARROWEST, _WIDTH_REACH = 1.0, 10
_NOISE_RANGE = (0.01, 20.0)


class Body(NamedTuple):
    """One person's response. The first four are the paper's β_d, β_e, α_d and α_e."""

    per_gram: Array
    per_minute: Array
    meal_width: Array
    walk_width: Array
    noise_sd: Array
    usual_baseline: Array


class Timing(NamedTuple):
    """When intakes and walks begin, and their shares of a meal's grams and minutes."""

    eats_at: Array
    eat_shares: Array
    walks_at: Array
    walk_shares: Array


class Occasion(NamedTuple):
    """What is known of a meal just before it starts."""

    baseline: Array
    slope: Array
    hour: Array


class Sums(NamedTuple):
    """All that meals say of a body. Events are the intakes and then the walks of a `Timing`."""

    meals: Array
    components: Array
    """How many were heeded, over all meals."""
    gram: Array
    """The amounts' products. Axes: event, event, component."""
    cross: Array
    """Amounts times whitened curves. Axes: event, component."""
    squares: Array
    baselines: Array


class Heights(NamedTuple):
    """The Gaussian posterior of the two heights at each node, with its Cholesky factor."""

    per_gram: Array
    per_minute: Array
    root: tuple[Array, Array, Array]


class Posterior(NamedTuple):
    grid: Grid
    """Of the meal's width, the walk's width, and the log of the noise's SD."""
    heights: Heights
    baseline: tuple[Array, Array]
    """The mean and the SD of the usual baseline."""

    def mean(self) -> Body:
        meal_width, walk_width, log_noise = self.grid.nodes
        noise_sd = namespace(log_noise).exp(log_noise)
        values = (*self.heights[:2], meal_width, walk_width, noise_sd)
        return Body._make([*map(self.grid.mean, values), self.baseline[0]])

    def sd(self) -> Body:
        (meal_width, walk_width, log_noise), (first, mixed, second) = (
            self.grid.nodes,
            self.heights.root,
        )
        values = (*self.heights[:2], meal_width, walk_width, namespace(log_noise).exp(log_noise))
        within = (first**2, mixed**2 + second**2, 0, 0, 0)
        variances = (
            self.grid.mean((value - mean) ** 2 + own)
            for value, mean, own in zip(values, self.mean(), within, strict=False)
        )
        return Body._make([*(variance**0.5 for variance in variances), self.baseline[1]])

    def draw(self, uniforms: Array, normals: Array) -> Body:
        """From three rows of each."""
        cells = self.grid.cells(uniforms)
        meal_width, walk_width, log_noise = self.grid.at(cells)
        first, mixed, second = (part[cells] for part in self.heights.root)
        return Body(
            self.heights.per_gram[cells] + first * normals[0],
            self.heights.per_minute[cells] + mixed * normals[0] + second * normals[1],
            meal_width,
            walk_width,
            namespace(log_noise).exp(log_noise),
            self.baseline[0] + self.baseline[1] * normals[2],
        )


class Response(Tree):
    """A population's response to meals, which is the prior for each of its people."""

    mean: Floats
    sd: Floats
    """With `mean`, the normal priors of the first four parameters of a `Body`."""
    noise_scale: float
    noise_df: float
    """The noise's SD has a scaled chi prior. With one degree of freedom, that is a half-normal."""
    residual_root: Floats
    """Turns standard normal numbers into residuals, at a noise SD of 1. Axes: component, time."""
    whitener: Floats
    """Turns residuals into the independent components that a posterior heeds."""
    baseline: Floats
    """Its mean, its SD between people, and its SD between one person's meals."""
    slope: Floats
    """Its mean and its SD."""
    weights: Floats
    """Axes: `TERMS`, time."""
    spread_weights: Floats
    """What each of `TERMS` adds to the log of the residuals' SD."""
    skew: Floats
    """The skewness of residuals, and of one person's baselines. Glucose strays mostly upward."""
    heeded_without_walk: int
    """How many of the whitener's components count in a meal with no walk."""
    saturation: float = 0.0
    """Per gram. At 0 the rise is in proportion to the grams."""
    peak_delay: float = 3.0
    """In widths, from an event to the top of its bell."""
    residual_is_sensor: bool = static(default=False)
    """Whether residuals are errors of reading, and no part of the true glucose."""

    def with_prior(self, mean: Array, sd: Array) -> Self:
        return self.replace(mean=np.asarray(mean, float), sd=np.asarray(sd, float))

    def dose(self, grams: Array) -> Array:
        """The grams that count, which are the same at `REFERENCE_GRAMS`."""
        return grams * (1 + self.saturation * REFERENCE_GRAMS) / (1 + self.saturation * grams)

    def bells(self, width: Array, starts: Array) -> Array:
        """Axes: those of `width`, event, time."""
        xp = namespace(width, starts)
        since = xp.asarray(TIMES - starts[:, None], dtype=width.dtype)
        distance = since / width[..., None, None] - self.peak_delay
        return xp.where(since >= 0, xp.exp(-(distance**2) / 2), 0)

    def terms(self, dose: Array, occasion: Occasion) -> list[Array]:
        """In the order of `TERMS`."""
        morning = (occasion.hour >= _MORNING[0]) & (occasion.hour < _MORNING[1])
        deviations = [occasion.baseline - self.baseline[0], occasion.slope - self.slope[0]]
        return [dose / REFERENCE_GRAMS, *deviations, morning * dose / REFERENCE_GRAMS]

    def offset(self, dose: Array, occasion: Occasion) -> Array:
        pairs = zip(self.terms(dose, occasion), self.weights, strict=True)
        return sum(term[..., None] * own for term, own in pairs)

    def spread(self, grams: Array, occasion: Occasion) -> Array:
        """The residuals' size in this meal, against that in a usual one of `REFERENCE_GRAMS`.

        Only forecasts use it. A posterior weighs all meals alike, or snacks would set the heights.
        """
        pairs = zip(self.terms(self.dose(grams), occasion), self.spread_weights, strict=True)
        exponent = sum(term * weight for term, weight in pairs) - self.spread_weights[0]
        xp = namespace(exponent)
        return xp.exp(xp.clip(exponent, -1, 1))

    def parts(self, body: Body, timing: Timing, occasion: Occasion) -> tuple[Array, Array, Array]:
        """The expected rise with no meal, for each gram of dose, and for each minute walked."""
        meal = (timing.eat_shares[..., None] * self.bells(body.meal_width, timing.eats_at)).sum(-2)
        walk = (timing.walk_shares[..., None] * self.bells(body.walk_width, timing.walks_at)).sum(
            -2
        )
        nothing = 0 * occasion.baseline
        fasting = self.offset(nothing, occasion)
        per_dose = body.per_gram[..., None] * meal + self.offset(nothing + 1, occasion) - fasting
        return computed_once((fasting, per_dose, body.per_minute[..., None] * walk))

    def rise(
        self, body: Body, timing: Timing, occasion: Occasion, grams: Array, minutes: Array
    ) -> Curve:
        """The expected rise above the baseline."""
        fasting, per_dose, per_minute = self.parts(body, timing, occasion)
        return Curve(fasting, (self.dose(grams), minutes), (per_dose, per_minute))

    def occasion(self, body: Body, hour: Array, luck: Array) -> Occasion:
        """A meal to come, from two standard normal numbers."""
        baseline = body.usual_baseline + self.baseline[2] * _skewed(luck[0], self.skew[1])
        return Occasion(baseline, self.slope[0] + self.slope[1] * luck[1], hour)

    def residuals(self, body: Body, normals: Array) -> Array:
        """At a `spread` of 1, from standard normal numbers with a last axis as long as `TIMES`."""
        sds = (self.residual_root**2).sum(axis=0) ** 0.5
        scores = _skewed(normals @ (self.residual_root / sds), self.skew[0])
        return body.noise_sd[..., None] * sds * scores

    def sums(
        self, timing: Timing, occasion: Occasion, grams: Array, minutes: Array, rise: Array
    ) -> Sums:
        """Of meals along the first axis. One with a NaN in it is left out."""
        xp, dose = namespace(rise), self.dose(grams)
        amounts = xp.concatenate(
            [dose[:, None] * timing.eat_shares, minutes[:, None] * timing.walk_shares], axis=1
        )
        curves = (rise - self.offset(dose, occasion)) @ self.whitener
        known = ~xp.isnan(amounts.sum(axis=1) + curves.sum(axis=1))
        coarse = np.arange(self.whitener.shape[1]) < self.heeded_without_walk
        heeded = 1.0 * (known[:, None] & (coarse | (minutes[:, None] > 0)))
        amounts, curves = xp.where(known[:, None], amounts, 0.0), xp.where(heeded, curves, 0.0)
        return Sums(
            meals=known.sum(dtype=float),
            components=heeded.sum(dtype=float),
            gram=xp.tensordot(amounts, amounts[..., None] * heeded[:, None], axes=(0, 0)),
            cross=amounts.T @ curves,
            squares=(curves**2).sum(),
            baselines=xp.where(known, occasion.baseline, 0.0).sum(),
        )

    def posterior(self, timing: Timing, sums: Sums) -> Posterior:
        xp, reach = namespace(*sums), _WIDTH_REACH * self.sd[2:]
        low = xp.append(xp.maximum(self.mean[2:] - reach, _NARROWEST), np.log(_NOISE_RANGE[0]))
        high = xp.append(self.mean[2:] + reach, np.log(_NOISE_RANGE[1]))
        grid = posterior_grid(
            lambda *nodes: self._at_nodes(timing, sums, *nodes)[0], low, high, (16, 24, 12)
        )
        mean, between, within = self.baseline
        doubt = within**2 + sums.meals * between**2 + 1e-12
        usual = mean + between**2 * (sums.baselines - sums.meals * mean) / doubt
        baseline = usual, between * within / xp.sqrt(doubt)
        return Posterior(grid, self._at_nodes(timing, sums, *grid.nodes)[1], baseline)

    def _at_nodes(
        self, timing: Timing, sums: Sums, meal_width: Array, walk_width: Array, log_noise: Array
    ) -> tuple[Array, Heights]:
        """The log density with the heights integrated out, and the heights' own posterior."""
        xp, (m1, m2, *_), (s1, s2, *_) = namespace(*sums), self.mean, self.sd
        uu, uv, vv, uy, vy = self._products(timing, sums, meal_width.ravel(), walk_width.ravel())
        # A ridge regression, in units of prior SDs from the prior means.
        misfit = sums.squares - m1 * (2 * uy - m1 * uu) - m2 * (2 * vy - 2 * m1 * uv - m2 * vv)
        precision = computed_once(xp.exp(-2 * log_noise))
        pull_1, pull_2 = s1 * (uy - m1 * uu - m2 * uv), s2 * (vy - m1 * uv - m2 * vv)
        a, b, c = 1 + s1**2 * uu * precision, s1 * s2 * uv * precision, 1 + s2**2 * vv * precision
        determinant = a * c - b**2
        shift_1 = (c * pull_1 - b * pull_2) * precision / determinant
        shift_2 = (a * pull_2 - b * pull_1) * precision / determinant
        distance = (
            (misfit - pull_1 * shift_1 - pull_2 * shift_2) * precision
            + xp.log(determinant)
            + ((meal_width - self.mean[2]) / self.sd[2]) ** 2
            + ((walk_width - self.mean[3]) / self.sd[3]) ** 2
            + self.noise_df / (precision * self.noise_scale**2)
        )
        density = (self.noise_df - sums.components) * log_noise - distance / 2
        first = xp.sqrt(c / determinant)
        root = (s1 * first, -s2 * first * b / c, s2 * xp.broadcast_to(c**-0.5, first.shape))
        return density, Heights(m1 + s1 * shift_1, m2 + s2 * shift_2, root)

    def _products(
        self, timing: Timing, sums: Sums, meal_width: Array, walk_width: Array
    ) -> tuple[Array, ...]:
        """Among the meal's curve u, the walk's curve v and the data y, summed over meals."""
        xp, intakes = namespace(*sums), len(timing.eats_at)
        u = self.bells(meal_width, timing.eats_at) @ self.whitener
        v = self.bells(walk_width, timing.walks_at) @ self.whitener
        eats, walks = slice(None, intakes), slice(intakes, None)

        def through(first: slice, second: slice, curves: Array) -> Array:
            return (sums.gram[first, second] * curves[:, None]).sum(axis=2)

        products = (
            (u * through(eats, eats, u)).sum(axis=(1, 2))[:, None, None],
            xp.tensordot(u, through(eats, walks, v), axes=((1, 2), (1, 2)))[..., None],
            (v * through(walks, walks, v)).sum(axis=(1, 2))[None, :, None],
            (u * sums.cross[eats]).sum(axis=(1, 2))[:, None, None],
            (v * sums.cross[walks]).sum(axis=(1, 2))[None, :, None],
        )
        return computed_once(products)


def _skewed(normal: Array, skewness: Array) -> Array:
    """A log-normal number with mean 0, SD 1 and this skewness."""
    xp = namespace(normal, skewness)
    variance = 4 * xp.sinh(xp.arcsinh(xp.maximum(skewness, 1e-6) / 2) / 3) ** 2
    shape = xp.sqrt(xp.log1p(variance))
    return xp.expm1(shape * normal - shape**2 / 2) / xp.sqrt(variance)
