"""Small things with known behaviour, for tests."""

import jax.numpy as jnp

from jitwin.core.contracts import Layout, Situation, Step, Twin
from jitwin.core.decider import Decider
from jitwin.core.engine import Plan
from jitwin.core.expressions import Expression
from jitwin.core.noise import Stream
from jitwin.data.reading import read_table
from jitwin.data.roles import Roles
from jitwin.evaluation.tables import simulate_frame, simulate_table
from jitwin.policies.base import Briefing
from jitwin.policies.fixed import treating_with, uniform
from worlds import ROLES

Y = Expression("y")


class Linear(Twin):
    """y = unit * (level + x + action * (effect + by_x * x + by_person * sign) + noise)."""

    effect: float = 0.0
    by_x: float = 0.0
    by_person: float = 0.0
    unit: float = 1.0
    availability: float = 0.8
    leaving: float = 0.0

    layout = Layout(2, ("x",), ("y",), slots=3)
    person_noise = (Stream("person", "normal", (2,)),)
    decision_noise = (Stream("normal", "normal", (2,)), Stream("uniform", "uniform", (2,)))

    def person(self, noise):
        return 0.3 * noise["person"][0], jnp.sign(noise["person"][1])

    def show(self, state, clock, noise):
        available = noise["uniform"][0] < self.availability
        return state, Situation(clock, {"x": noise["normal"][0].astype(float)}, available)

    def step(self, state, situation, action, noise):
        (level, sign), x = state, situation.context["x"]
        effect = self.effect + self.by_x * x + self.by_person * sign
        y = self.unit * (level + x + action * effect + noise["normal"][1])
        return state, Step({"y": y}, action, situation.context, noise["uniform"][1] < self.leaving)


PLAN = Plan(participants=30, days=40, goal=Y)
COIN = Decider(policy=treating_with(0.5, 2))


def briefing(twin):
    return Briefing(
        twin.layout,
        Y,
        simulate_table(twin, Decider(policy=uniform(twin.layout.actions)), PLAN, 99),
        PLAN.days,
    )


def rows_of(twin, policy, *guards, plan=PLAN):
    return simulate_frame(twin, Decider(policy=policy, guards=guards), plan, range(1))


def table_of(frame, **roles):
    return read_table(Roles(**ROLES | roles), frame)
