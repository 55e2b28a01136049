"""What a clinician must know before reading advice."""

import numpy as np

from jitwin.data.glucose.meals import Meals
from jitwin.data.glucose.person import Person
from jitwin.models.glucose.response import Response
from jitwin.models.glucose.screen import NOT_VALIDATED
from jitwin.models.glucose.settings import ProgrammeSettings
from jitwin.models.glucose.store import Population
from jitwin.study.meals.answers import Answers

_MOST_TIME_LOW = 0.04
"""The consensus limit on the share of time under 3.9 mmol/L."""
_FAR = 3.0
_LARGE_MEAL = 200.0


def too_often_low(person: Person | None, answers: Answers) -> str | None:
    """The model sees only 90 minutes of each meal, so it cannot vouch for lows at other times."""
    if not person or person.low_share <= _MOST_TIME_LOW or answers.limits.are_set:
        return None
    return (
        f"{person.low_share:.1%} of this person's readings are under 3.9 mmol/L. A clinician "
        "should look into that, and set least_grams and longest_walk before any advice."
    )


def warnings(
    person: Person | None,
    meals: Meals,
    answers: Answers,
    prior: Population | None,
    response: Response,
    margin: float,
) -> list[str]:
    medicated = answers.insulin_or_sulfonylurea or (person and person.insulin_doses)
    source = "group's" if prior and prior.walks else "paper's"
    usual, low_share = ProgrammeSettings(), person.low_share if person else 0.0
    distance = abs(meals.baseline.mean() - response.baseline[0]) if len(meals) else 0.0
    cautions = {
        NOT_VALIDATED: True,
        "This person takes insulin or a sulfonylurea. The model knows nothing of either, so its "
        "chances of a low do not hold, and only the clinician's limits protect them.": medicated,
        f"The screen is looser than its default: it allows a {answers.low_chance:.0%} chance of "
        f"glucose under {answers.floor:g} mmol/L.": (
            answers.floor < usual.floor or answers.low_chance > usual.low_chance
        ),
        f"{low_share:.1%} of this person's readings are low. The screen "
        "sees only the 90 minutes after a meal's start.": low_share > _MOST_TIME_LOW,
        "This person had more lows after meals than the model expects, so the chances of a low "
        f"allow a further {margin:.1f} mmol/L, which the curves do not show.": margin >= 0.05,
        "This person's glucose before meals, or the size of their meals, lies far from what the "
        "prior knows. The model may not suit them.": (
            distance > _FAR * np.hypot(*response.baseline[1:] * [1, 0.5])
            or (len(meals) and np.median(meals.grams.sum(axis=1)) > _LARGE_MEAL)
        ),
        "None of this person's meals has a recorded walk, so the walking effect is the "
        f"{source} prior.": not meals.walks.any(),
        "No group's prior was given, so the paper's is used. It is vague, and the screen then "
        "rules out most advice. `jitwin glucose fit` makes a sharper one.": not prior,
        "No meal in the files can be used, so this rests on the prior and the answers alone.": (
            person and not len(meals)
        ),
    }
    return [warning for warning, applies in cautions.items() if applies]
