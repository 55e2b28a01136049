"""What the service takes and answers."""

import datetime
import functools
import zoneinfo
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, StrictBool, StrictInt

from jitwin.core.settings import Settings

IDENTIFIER = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_zones = functools.cache(zoneinfo.available_timezones)


def _time_zone(name: str) -> str:
    if name not in _zones() or name == "localtime":
        raise ValueError("should be a name from the IANA database, such as Europe/Oslo.")
    return name


def _plausible(moment: datetime.datetime) -> datetime.datetime:
    if not 2000 <= moment.year <= 2200:
        raise ValueError("should lie from the year 2000 to 2200.")
    return moment


Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Number = Annotated[float, Field(strict=True, ge=-1e12, le=1e12)]
Value = StrictBool | Number | Text | Annotated[list[Number], Field(max_length=1000)] | None
Values = Annotated[dict[Text, Value], Field(max_length=200, description="Null is unknown.")]
TimeZone = Annotated[Text, AfterValidator(_time_zone), Field(examples=["Europe/Oslo"])]
Moment = Annotated[AwareDatetime, AfterValidator(_plausible)]
Count = Annotated[StrictInt, Field(ge=0, le=100_000)]
Action = Annotated[Count | Text, Field(description="An action's number, or its name.")]
Derived = Annotated[
    StrictBool, Field(description="The values are the study's own variables, so derive nothing.")
]
Status = Literal[
    "delivered", "nothing", "pending", "approved", "changed", "rejected", "expired", "withheld"
]
Reason = Literal["policy", "warm_up", "unavailable", "paused", "missing_context", "policy_failed"]


class Limits(Settings):
    """They hold beside the study's guards, for the policy and for the fallback."""

    forbidden: Annotated[list[Action], Field(max_length=1000)] = Field(default_factory=list)
    daily_budget: Count | None = None
    least_grams: Annotated[Number, Field(ge=0, le=500)] | None = None
    longest_walk: Annotated[Number, Field(ge=0, le=240)] | None = None


class Enrolment(Settings):
    time_zone: TimeZone
    start: datetime.date | None = Field(
        default=None, description="Their day 0. By default, their today."
    )
    baseline: Values = Field(
        default_factory=dict, description="Context that holds unless a decision gives it."
    )
    limits: Limits = Limits()


class Participant(BaseModel):
    identifier: str
    time_zone: str
    start: datetime.date
    day: int
    limits: Limits
    paused: bool
    withdrawn: bool
    decisions: int


class Ask(Settings):
    at: Moment = Field(description="The decision's time. It sets the day, so a retry repeats it.")
    slot: Count | None = Field(default=None, description="From 0. Needed where a day has several.")
    available: StrictBool = True
    context: Values = Field(default_factory=dict)
    derived: Derived = False


class Answer(BaseModel):
    day: int
    slot: int
    status: Status
    action: int | None = Field(description="What to deliver. With null, show nothing.")
    name: str | None
    reason: Reason
    version: int
    probabilities: list[float] | None = Field(description="Of the draw. Not for participants.")


class Report(Settings):
    outcomes: Values = Field(default_factory=dict)
    context_after: Values | None = Field(
        default=None, description="Right after the action, if it changed."
    )
    corrects: StrictBool = Field(
        default=False, description="Whether it may replace earlier values."
    )
    derived: Derived = False


class Receipt(BaseModel):
    outcomes: dict[str, float | list[float]] = Field(description="All that are known by now.")


class Review(Settings):
    verdict: Literal["approve", "change", "reject"]
    action: Action | None = Field(default=None, description="For a change.")


class Waiting(BaseModel):
    identifier: str
    day: int
    slot: int
    proposed: int
    allowed: list[int]
    reason: Reason
    limits: Limits


class Pause(Settings):
    paused: StrictBool
    why: Text = ""


class Move(Settings):
    time_zone: TimeZone


class Baseline(Settings):
    baseline: Values


class Token(BaseModel):
    token: str


class Clock(Settings):
    now: Moment | None = Field(description="Null returns to the real time.")


class Health(BaseModel):
    version: int
    is_rehearsal: bool
    updates_stalled: bool


class Problem(BaseModel):
    detail: str
