"""The study's [tune] table: which settings to try, and how to rank them."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from jitwin.core.contracts import Twin
from jitwin.core.decider import Decider
from jitwin.core.engine import Plan, run_trial, twin_for
from jitwin.core.errors import JitwinError
from jitwin.core.settings import Settings
from jitwin.core.workers import Workers

MAX_CANDIDATES = 1_000


class Span(Settings):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must lie under high, and above 0 on a log scale.")
        return self

    def draw(self, rng: np.random.Generator) -> float:
        """A whole number if both ends are written so, except for a share from 0 to 1."""
        whole = isinstance(self.low, int) and isinstance(self.high, int) and self.high > 1
        ends = np.array([self.low, self.high + whole], float)
        value = np.exp(rng.uniform(*np.log(ends))) if self.log else rng.uniform(*ends)
        rounded = float(f"{value:.3g}")
        return int(value) if whole else rounded if ends[0] < rounded < ends[1] else float(value)


def _values(given: Any, _: ValidatorFunctionWrapHandler) -> Span | list[Any]:
    if isinstance(given, dict):
        return Span.model_validate(given)
    if not isinstance(given, list) or not given:
        raise ValueError("should be a list of values to try, or { low = ..., high = ... }.")
    return given


Space = Mapping[str, Annotated[Any, WrapValidator(_values)]]


class TuneSettings(Settings):
    method: Literal["grid", "random"] | None = None
    samples: int = Field(default=20, ge=1, le=MAX_CANDIDATES)
    replicates: int = Field(default=10, ge=2, le=100_000)
    criterion: Literal["mean", "mean_minus_sd"] = "mean"
    sd_weight: float = Field(default=1.0, ge=0)
    policies: dict[str, Space] = Field(default_factory=dict)

    def candidates(self, space: Space, seed: int) -> list[dict[str, Any]]:
        """Changes to a policy's settings. The first changes nothing."""
        spans = [key for key, values in space.items() if isinstance(values, Span)]
        if self.method == "random" or (spans and self.method is None):
            rng = np.random.default_rng(seed)
            rows = [
                [
                    v.draw(rng) if isinstance(v, Span) else v[rng.integers(len(v))]
                    for v in space.values()
                ]
                for _ in range(self.samples)
            ]
        elif spans:
            raise JitwinError(
                f'a grid needs a list of values for {spans[0]}, or set method = "random".'
            )
        elif (size := math.prod(map(len, space.values()))) > MAX_CANDIDATES:
            raise JitwinError(
                f"the grid has {size:,} points, and the limit is {MAX_CANDIDATES:,}. Make it "
                'smaller, or set method = "random".'
            )
        else:
            rows = list(map(list, itertools.product(*space.values())))
        distinct = {repr(row): dict(zip(space, row, strict=True)) for row in rows}
        return [{}, *distinct.values()]


def search(
    deciders: Sequence[Decider],
    twins: Sequence[Twin],
    plan: Plan,
    settings: TuneSettings,
    workers: Workers,
) -> list[dict[str, Any]]:
    """Each candidate's score, on trials that no comparison uses. All meet the same luck."""
    plan = dataclasses.replace(plan, seed=-2 - plan.seed)
    weight = settings.sd_weight * (settings.criterion == "mean_minus_sd")
    jobs = [partial(_try, each, twins, plan, settings.replicates, weight) for each in deciders]
    return list(workers.map(f"Trying {len(jobs):,} settings", jobs))


def _try(
    decider: Decider, twins: Sequence[Twin], plan: Plan, replicates: int, sd_weight: float
) -> dict[str, Any]:
    def goal(twin: Twin, replicate: int) -> float:
        drawn = twin_for(twin, plan.seed, replicate)
        return run_trial(drawn, decider, plan, replicate).goal_by_day.mean()

    try:
        goals = np.array([[goal(twin, r) for r in range(replicates)] for twin in twins])
    except JitwinError as error:  # Settings that break the learner lose, and the search goes on.
        return {"mean": None, "sd": None, "score": None, "failure": str(error)}
    mean, sd = float(goals.mean()), float(goals.std(axis=1, ddof=1).mean())
    return {"mean": mean, "sd": sd, "score": mean - sd_weight * sd, "failure": None}
