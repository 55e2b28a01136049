"""A questionnaire and a meal's readings as the glucose twin's context and outcomes."""

from typing import ClassVar

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.models.glucose.curve import TIMES, Curve
from jitwin.models.glucose.programme import ANSWERS, Programme
from jitwin.models.glucose.screen import Limits
from jitwin.twins.intake import Given, Intake, known, require_within

MEDICATED = "insulin_or_sulfonylurea"
_RANGES = {"glucose": (1, 35), "grams": (0, 500), "minutes": (0, 240), "slope": (-30, 30)}


class GlucoseIntake(Intake):
    page: ClassVar[str] = "meal"
    needs_review: ClassVar[bool] = True
    baseline_names: ClassVar[tuple[str, ...]] = ANSWERS
    limit_names: ClassVar[tuple[str, ...]] = Limits._fields

    programme: Programme
    defaults: Array
    limits: Limits
    """The strictest that were simulated."""
    floor: float

    @property
    def context_keys(self) -> list[str]:
        return [*super().context_keys, MEDICATED]

    @property
    def outcome_keys(self) -> list[str]:
        return [*self.layout.outcomes, "glucose"]

    def first_limits(self, baseline: Given) -> dict[str, float]:
        """Someone on those drugs has none, so the guard allows them no advice."""
        values = self.context(baseline, 0, 0)
        if np.isnan([values[name] for name in ANSWERS]).any() or baseline.get(MEDICATED) not in (
            0,
            1,
        ):
            raise JitwinError(
                f"the baseline needs {', '.join(ANSWERS)}, and {MEDICATED} as true or false."
            )
        return {} if baseline[MEDICATED] else known(self.limits._asdict())

    def context(
        self, given: Given, time: int, luck: int, is_derived: bool = False
    ) -> dict[str, float]:
        values = super().context(given, time, luck, is_derived)
        require_within(values, dict.fromkeys(ANSWERS, (0, 500)))
        if is_derived and given.get("default_advice") is not None:
            return values
        grams, minutes = self.defaults
        defaults = self.programme.menu.action(
            grams, np.random.default_rng(luck).permutation(minutes)
        )
        return values | {"default_advice": float(defaults[time]) if time < len(defaults) else 0.0}

    def outcomes(
        self, given: Given, context: Given, action: int, is_derived: bool = False
    ) -> dict[str, Array]:
        """`glucose` holds the readings in mmol/L, every five minutes from the meal's start."""
        values = super().outcomes(given, context, action, is_derived)
        advised = dict(
            zip(
                ("advised_grams", "advised_minutes"),
                self.programme.menu.advice[:, action],
                strict=True,
            )
        )
        if is_derived:
            return values | known(advised)
        require_within(given, _RANGES)
        if (readings := given.get("glucose")) is not None:
            if np.shape(readings) != TIMES.shape:
                raise JitwinError(f"'glucose' needs {len(TIMES)} readings, from 0 to 90 minutes.")
            baseline, rise = readings[0], np.subtract(readings, readings[0])
            values |= self.programme.scoring(baseline, Curve(rise))
            values |= {"baseline": baseline, "rise": rise, "lowest": min(readings)}
            values["low"] = min(readings) < self.floor
        return known(values | advised | {"advised": action != 0})
