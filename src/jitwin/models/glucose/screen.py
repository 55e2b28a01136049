"""The chance that glucose falls under the floor, if a person follows a piece of advice.

Nobody is trusted to ignore dangerous advice. They may still eat less than it allows, by habit.
"""

from typing import NamedTuple

import numpy as np

from jitwin.core.arrays import Array, computed_once, namespace, special
from jitwin.core.noise import even_spread
from jitwin.models.glucose.belief import single
from jitwin.models.glucose.curve import Curve
from jitwin.models.glucose.programme import LUCK, Luck, Programme
from jitwin.models.glucose.response import Posterior

NOT_VALIDATED = (
    "The screen for low glucose is not clinically validated: the prior for walking comes from four "
    "people. Any advice is for a clinician to review before a person sees it."
)
OUTSIDE_THE_MODEL = (
    "people on insulin or a sulfonylurea are outside this model, which knows nothing of the lows "
    "that those drugs cause. They get no advice until a clinician has set their least_grams and "
    "longest_walk."
)


class Limits(NamedTuple):
    """What a clinician allows one person. A longest walk of 0 means no walking."""

    least_grams: Array
    longest_walk: Array

    def allow(self, advice: Array) -> Array:
        """No advice is always allowed."""
        within = (advice[0] >= self.least_grams) & (advice[1] <= self.longest_walk)
        return within | np.isnan(advice[0])


def risk_by_amount(
    programme: Programme, posterior: Posterior, floor: Array, draws: int = 512
) -> Array:
    """The chance of a low for someone who means to eat and to walk exactly each amount on the menu.

    Axes: grams, minutes. Given the rest, a low comes with any walk beyond some length, so the
    walk's own scatter needs no draws.
    """
    xp = namespace(posterior.grid.weights)
    uniforms, normals = (
        even_spread(draws, (3,), "uniform", seed=4),
        even_spread(draws, (3 + LUCK,)),
    )
    body = computed_once(single(posterior.draw(uniforms.T, normals.T[:3])))
    programme, floor, luck = single(programme), single(floor), Luck.of(normals[:, 3:])
    response, behaviour, menu = programme.response, programme.behaviour, programme.menu

    occasion = response.occasion(body, programme.hour, (luck.baseline, luck.slope))
    fasting, per_dose, per_minute = response.parts(body, programme.timing, occasion)
    meant, walks = (
        np.array(amounts, np.float32)[:, None] for amounts in (menu.grams, menu.minutes)
    )
    grams = xp.maximum(meant - behaviour.fewer_grams + behaviour.grams_sd[0] * luck.grams, 0)
    minutes_per_drop = 1 / xp.maximum(-per_minute, 1e-9)
    spare = Curve((occasion.baseline[:, None] + fasting - floor) * minutes_per_drop)
    spare = spare.plus(response.dose(grams), per_dose * minutes_per_drop)
    if not response.residual_is_sensor:
        residuals = response.residuals(body, luck.residuals)
        spare = spare.plus(response.spread(grams, occasion), residuals * minutes_per_drop)

    longest = spare.lowest()[:, None]
    beyond = (longest - walks - behaviour.more_minutes) / (behaviour.minutes_sd[0] * 2**0.5)
    beyond = xp.where(walks > 0, beyond, xp.inf)
    return xp.where(longest < 0, 1, special(beyond).erfc(beyond) / 2).mean(axis=-1).astype(float)


def risk_by_action(programme: Programme, by_amount: Array, usual: Array, usual_sd: Array) -> Array:
    """With a normal belief in the usual grams, rounded down to the menu. No advice adds no risk."""
    xp, grams = namespace(by_amount, usual), np.array(programme.menu.grams)
    eats_less = special(by_amount, usual).ndtr((grams[1:] - usual) / usual_sd)
    steps = (1 - eats_less[:, None]) * xp.diff(by_amount, axis=0)
    risk = by_amount[0] + np.tri(len(grams), len(grams) - 1, -1) @ steps
    return xp.append(0.0, risk)
