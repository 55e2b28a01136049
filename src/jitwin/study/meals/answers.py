"""The keys of one person's file of answers and limits."""

from typing import Self

from pydantic import StrictBool, model_validator

from jitwin.core.settings import Settings
from jitwin.models.glucose.choice import ChoiceSettings
from jitwin.models.glucose.screen import OUTSIDE_THE_MODEL, Limits
from jitwin.models.glucose.settings import Grams, Minutes, ProgrammeSettings


class PersonalLimits(Settings):
    least_grams: Grams = 0
    longest_walk: Minutes = 90

    @property
    def are_set(self) -> bool:
        return len(self.model_fields_set) == len(Limits._fields)


class Answers(ProgrammeSettings, ChoiceSettings):
    lowest_grams: Grams
    usual_grams: Grams
    easy_minutes: Minutes
    hopeless_minutes: Minutes
    insulin_or_sulfonylurea: StrictBool
    limits: PersonalLimits = PersonalLimits()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.insulin_or_sulfonylurea and not self.limits.are_set:
            raise ValueError(f"{OUTSIDE_THE_MODEL} Give both under [limits].")
        if self.lowest_grams > self.usual_grams:
            raise ValueError("lowest_grams is above usual_grams. Are they swapped?")
        if self.easy_minutes > self.hopeless_minutes:
            raise ValueError("easy_minutes is above hopeless_minutes. Are they swapped?")
        return self

    def within_reach(self) -> Self:
        """Someone who may not take the shortest walk is offered advice on carbohydrate alone."""
        if self.limits.longest_walk >= min(self.minutes):
            return self
        none = (0.0,) * len(self.default_minutes)
        return self.model_copy(update={"minutes": none[:1], "default_minutes": none})
