"""What both steps say of a person's meals: which were used, and how advice changed them."""

from collections import Counter
from typing import Any

import numpy as np

from jitwin.analysis.before_after import Measures
from jitwin.core.errors import JitwinError
from jitwin.data.glucose.meals import Meals
from jitwin.data.glucose.person import Person
from jitwin.models.glucose.curve import Curve
from jitwin.models.glucose.programme import Programme

_SAME_MEAL = 2.0
"""In hours of the day, how near the advised meal another must be to count as that meal."""


def account(person: Person) -> dict[str, Any]:
    """It holds no file's name, since that may be the person's."""
    meals = person.meals
    return {
        "meals": len(meals),
        "advised": int(is_advised(meals).sum()),
        "walks": int(meals.walks.any(axis=1).sum()),
        "censored": int(meals.censored.sum()),
        "left_out": dict(Counter(str(meal.reason) for meal in person.left_out).most_common()),
        "files": [
            {k: v for k, v in file._asdict().items() if k != "name"} for file in person.files
        ],
        "lowest": person.lowest,
        "low_share": person.low_share,
        "notes": person.notes,
    }


def require_live_sensor(meals: Meals) -> None:
    if len(meals) and np.mean(np.ptp(meals.rise, axis=1) < 1e-6) > 0.5:
        raise JitwinError(
            "the readings stay exactly the same after most meals. Is the sensor stuck?"
        )


def is_advised(meals: Meals) -> np.ndarray:
    return ~(np.isnan(meals.advised_grams) & np.isnan(meals.advised_minutes))


def is_usual(meals: Meals, hour: float) -> np.ndarray:
    """Whether it had no advice, and was eaten at about the time of the advised meal."""
    return ~is_advised(meals) & (np.abs((meals.hour - hour + 12) % 24 - 12) <= _SAME_MEAL)


def measures(meals: Meals, programme: Programme) -> Measures:
    grams = meals.grams.sum(axis=1)
    minutes = np.where(meals.walks_known, meals.walks.sum(axis=1), np.nan)
    return {
        "glucose_reward": programme.scoring(meals.baseline, Curve(meals.rise))["glucose_reward"],
        "grams": grams,
        "minutes": minutes,
        "kept_diet": np.heaviside(meals.advised_grams - grams + 1e-6, 1),
        "kept_walk": np.heaviside(minutes - meals.advised_minutes + 1e-6, 1),
    }


def batches(meals: Meals, programme: Programme) -> tuple[Measures, Measures]:
    """The first batch of advised meals, and the later ones."""
    advised, first = meals[is_advised(meals)], programme.default_meals
    return measures(advised[:first], programme), measures(advised[first:], programme)
