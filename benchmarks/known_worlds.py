"""Six synthetic worlds in which every policy's true value is known.

They share no code with the fitted twin. Each has two actions, one context `x` and one outcome `y`,
so the same policies run in all. The first three lie inside the fitted model's family.
Usage: python benchmarks/known_worlds.py
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import polars as pl
from jax.nn import sigmoid
from pydantic import TypeAdapter

from jitwin.core.arrays import Array
from jitwin.core.contracts import Layout, Situation, Step, Twin
from jitwin.core.decider import Decider
from jitwin.core.engine import Plan, run_trial
from jitwin.core.expressions import Expression
from jitwin.core.noise import Stream
from jitwin.data.table import TrialTable
from jitwin.evaluation.tables import simulate_frame, simulate_table
from jitwin.policies.base import Briefing
from jitwin.policies.catalog import AnyPolicy
from jitwin.policies.fixed import treating_with
from jitwin.twins.lifestyle.names import ACTIONS
from jitwin.twins.lifestyle.settings import LifestyleSettings

PEOPLE, DECISIONS = 40, 90
"""Of the trial that gives the data, and of the coming one."""
GOAL = Expression("y")
POLICIES = {
    "never": {"use": "constant", "action": 0},
    "always": {"use": "constant", "action": 1},
    "coin": {"use": "random", "probability": 0.5},
    "sparse": {"use": "random", "probability": 0.25},
    "rule": {"use": "rule", "when": "x > 0"},
    "pooled": {"use": "thompson", "pooling": "full", "limits": [0.1, 0.9]},
    "personal": {"use": "thompson", "pooling": "none", "limits": [0.1, 0.9]},
}
ROLES = {
    "participant": "participant",
    "day": "day",
    "slot": "slot",
    "available": "available",
    "action": "action",
    "probability": 0.5,
    "context": ["x"],
    "outcomes": ["y"],
}
_MICRO_RANDOMIZED = Decider(policy=treating_with(ROLES["probability"], 2))
_DATA_SEED, _TRUTH_SEED = 501, 102


class Person(NamedTuple):
    level: Array
    response: Array
    """A standard normal trait that scales their own part of the effect."""
    zero_level: Array
    usual_x: Array
    x: Array
    dose: Array
    """The recent share of decisions treated."""
    form: Array
    """Their recent average outcome."""


class Linear(Twin):
    """y = own level + 0.3 x + a daily rhythm + action * effect + noise, with an SD near 1."""

    mean_effect: float = 0.0
    by_x: float = 0.0
    by_time: float = 0.0
    """The effect's change from the first decision to the last."""
    between_people: float = 0.05

    layout = Layout(2, ("x",), ("y",), slots=3)
    person_noise = (Stream("traits", "normal", (5,)),)
    decision_noise = (
        *(Stream(name, "normal") for name in ("x", "y")),
        *(Stream(name, "uniform") for name in ("available", "zero", "leaves")),
    )

    def person(self, noise):
        level, response, zero_level, usual, start = jnp.float64(noise["traits"])
        usual_x, nil = 0.4 * usual, jnp.zeros(())
        x = usual_x + 0.9 * start
        return Person(0.4 * level, response, 0.5 * zero_level, usual_x, x, nil, nil)

    def show(self, state, clock, noise):
        x = 0.7 * state.usual_x + 0.3 * state.x + 0.87 * noise["x"]
        return state._replace(x=x), Situation(clock, {"x": x}, noise["available"] < 0.8)

    def step(self, state, situation, action, noise):
        clock = situation.clock
        rhythm = 0.15 * jnp.cos(2 * np.pi * clock.slot / self.layout.slots)
        shift = 0.3 * state.x + rhythm + action * self.effect(state, clock)
        y = self.outcome(state, shift, noise)
        state = state._replace(dose=0.9 * state.dose + 0.1 * action, form=0.8 * state.form + y / 5)
        return state, Step({"y": y}, action, None, noise["leaves"] < self.hazard(state))

    def effect(self, state, clock):
        time = clock.day * self.layout.slots / DECISIONS - 0.5
        own = self.between_people * state.response
        return self.mean_effect + own + self.by_x * state.x + self.by_time * time

    def outcome(self, state, shift, noise):
        return state.level + shift + 0.85 * noise["y"]

    def hazard(self, state):
        return 0.0


class ZeroHeavy(Linear):
    """Four in ten outcomes are zero, and the rest log-normal. Treatment moves both parts."""

    def outcome(self, state, shift, noise):
        active = noise["zero"] < sigmoid(0.5 + state.zero_level + 2 * shift)
        return active * jnp.exp(0.6 * (state.level + shift) + 0.5 * noise["y"])


class Habituating(Linear):
    """The effect peaks at a middling `x`, and frequent treatment wears it away."""

    def effect(self, state, clock):
        receptive = np.sqrt(2) * jnp.exp(-(state.x**2) / 2)
        fresh = jnp.exp(-((state.dose / 0.3) ** 2))
        return super().effect(state, clock) * receptive * fresh


class Leaving(Linear):
    """Burden and poor outcomes make people leave. Their rows end, and their later days count."""

    def hazard(self, state):
        return sigmoid(-6.5 + 14 * (state.dose - 0.4) - state.form)


class Lifestyle(Twin):
    """The built-in lifestyle twin, with the advice to walk or no advice, once a day.

    `x` is how far the reported activity falls short of 30 minutes, in tens of minutes, and `y` the
    effective reward. Days that are unsafe for a walk are unavailable.
    """

    inner: Twin

    layout = Layout(2, ("x",), ("y",))

    @property
    def person_noise(self):
        return self.inner.person_noise

    @property
    def decision_noise(self):
        return self.inner.decision_noise

    def person(self, noise):
        return self.inner.person(noise)

    def show(self, state, clock, noise):
        state, situation = self.inner.show(state, clock, noise)
        seen = situation.context
        safe = (seen["flood"] + seen["heatwave"] == 0) & (seen["air"] <= 100)
        return state, Situation(clock, {"x": (30 - seen["activity"]) / 10}, safe)

    def step(self, state, situation, action, noise):
        # A day without advice is that of someone disengaged, who ignores it.
        advised = state._replace(engaged=state.engaged & (action == 1))
        after, step = self.inner.step(advised, situation, ACTIONS.index("walk_30"), noise)
        y = step.outcomes["effective_reward"]
        return after._replace(engaged=state.engaged), Step({"y": y}, action, None)


WORLDS = {
    "flips": Linear(mean_effect=0.03, by_x=0.2),
    "differs": Linear(mean_effect=0.03, between_people=0.3),
    "fades": ZeroHeavy(mean_effect=-0.1, by_time=-0.3),
    "lifestyle": Lifestyle(inner=LifestyleSettings(use="lifestyle").build()),
    "habituation": Habituating(mean_effect=0.45),
    "dropout": Leaving(mean_effect=0.25),
}


def plan_for(world: Twin, seed: int, people: int = PEOPLE) -> Plan:
    return Plan(people, DECISIONS // world.layout.slots, GOAL, seed)


def trial(name: str, index: int) -> pl.DataFrame:
    """One micro-randomized trial's table. No two worlds or trials share their luck."""
    plan = plan_for(WORLDS[name], _DATA_SEED)
    replicate = index * len(WORLDS) + list(WORLDS).index(name)
    frame = simulate_frame(WORLDS[name], _MICRO_RANDOMIZED, plan, range(replicate, replicate + 1))
    return frame.select("participant", "day", "slot", "available", "action", "x", "y")


def goals(twin: Twin, table: TrialTable, seed: int, replicates: int) -> Array:
    """Each replicate's mean goal under each policy. `table` sets the learners' scales."""
    briefing = Briefing(twin.layout, GOAL, table, table.days)
    settings = TypeAdapter(dict[str, AnyPolicy]).validate_python(POLICIES)
    deciders = [Decider(policy=each.build(briefing)) for each in settings.values()]
    plan = plan_for(twin, seed)
    return np.array(
        [
            [run_trial(twin, decider, plan, replicate).goal_by_day.mean() for decider in deciders]
            for replicate in range(replicates)
        ]
    )


def truth(name: str, replicates: int = 1000) -> dict[str, Any]:
    """Each policy's gain over `never`, in SDs of the goal at one decision.

    That SD and the learners' scales come from one trial of 2,000 people. A learner in a study takes
    its scales from the study's own table, which changes its value a little.
    """
    world = WORLDS[name]
    table = simulate_table(world, _MICRO_RANDOMIZED, plan_for(world, _TRUTH_SEED, 2000), -1)
    sd, values = float(table["y"].std()), goals(world, table, _TRUTH_SEED, replicates)
    gains = (values - values[:, :1]) / sd
    return {
        "sd": sd,
        "gains": dict(zip(POLICIES, gains.mean(axis=0).tolist(), strict=True)),
        "mcse": float(gains.std(axis=0, ddof=1).max() / np.sqrt(replicates)),
    }


if __name__ == "__main__":
    for name in WORLDS:
        print(name, *(f"{policy} {gain:.3f}" for policy, gain in truth(name)["gains"].items()))
