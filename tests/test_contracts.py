"""The contracts carry algorithms and settings beyond the built-in ones."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest

from jitwin.core.contracts import Guard, Layout, Policy, Situation, Step, Twin
from jitwin.core.decider import Decider
from jitwin.core.engine import Plan, run_trial
from jitwin.core.expressions import Expression
from jitwin.core.noise import Stream
from jitwin.policies.thompson.settings import ThompsonSettings
from toys import PLAN, Linear, briefing, rows_of


class Advice(Twin):
    """Sixty actions, a curve as an outcome, and a hidden best action."""

    layout = Layout(60, (), ("curve", "score"))
    person_noise = (Stream("best", "uniform"),)

    def person(self, noise):
        return jnp.int32(60 * noise["best"])

    def show(self, state, clock, noise):
        return state, Situation(clock, {}, True)

    def step(self, state, situation, action, noise):
        curve = jnp.abs(action - state) * jnp.linspace(0, 1, 19)
        return state, Step({"curve": curve, "score": -curve[-1]}, action, {})


class Oracle(Policy):
    deployable = False

    def decide(self, shared, personal, situation, allowed, noise):
        distance = jnp.where(allowed, jnp.abs(jnp.arange(60) - situation.world[1]), 99)
        return jax.nn.one_hot(distance.argmin(), 60), ()


class NoRepeatAfterLow(Guard):
    """Bans an action once its curve has gone too far."""

    def enrol(self):
        return jnp.ones(60, bool).at[50:].set(False)

    def allowed(self, state, situation, actions):
        return state

    def learn(self, state, rows):
        bad = rows.arrived & (rows.step.outcomes["curve"].max(axis=-1) > 0)
        return state & ~jnp.any(bad[:, None] & (rows.decision.action[:, None] == jnp.arange(60)), 0)


def test_sixty_actions_curves_an_oracle_and_a_guard_that_learns():
    plan = Plan(100, 3, Expression("score"))
    assert (rows_of(Advice(), Oracle(), plan=plan)["score"] == 0).all()
    guarded = rows_of(Advice(), Oracle(), NoRepeatAfterLow(), plan=plan)
    assert {"probability_59", "curve_18"} <= set(guarded.columns)
    held_back = guarded.filter(pl.col("score") < 0)
    assert set(held_back.select("day", "action").rows()) == {(0, 49), (1, 48), (2, 47)}


class Replay(Policy):
    """Gradient steps on batches drawn from a shared replay buffer."""

    def start(self, key):
        return 0.01 * jax.random.normal(key, (2, 2)), jnp.zeros((4000, 3)), jnp.int32(0)

    def decide(self, shared, personal, situation, allowed, noise):
        assert situation.world is None
        values = shared[0] @ jnp.array([1.0, situation.context["x"]])
        return 0.1 + 0.8 * jax.nn.one_hot(values.argmax(), 2), ()

    def learn(self, shared, personal, rows, key):
        weights, buffer, size = shared
        new = [rows.situation.context["x"], rows.decision.action, rows.step.outcomes["y"]]
        new = jnp.stack(new, axis=-1).reshape(-1, 3)
        buffer, size = jax.lax.dynamic_update_slice_in_dim(buffer, new, size, 0), size + len(new)
        x, action, y = buffer[jax.random.randint(key, (256,), 0, size)].T

        def loss(weights):
            own = weights[action.astype(int)]
            return jnp.mean((own[:, 0] + own[:, 1] * x - y) ** 2)

        return (weights - 0.5 * jax.grad(loss)(weights), buffer, size), personal


class LookAhead(Policy):
    """Tries each action on a model, with noise of its own."""

    model: Linear
    decision_noise = Linear.decision_noise

    def decide(self, shared, personal, situation, allowed, noise):
        steps = [self.model.step((0.0, 0.0), situation, action, noise)[1] for action in (0, 1)]
        return jax.nn.one_hot(jnp.array([step.outcomes["y"] for step in steps]).argmax(), 2), ()


@pytest.mark.parametrize("policy", [Replay(), LookAhead(model=Linear(by_x=1.0))])
def test_replay_and_look_ahead_find_the_right_rule(policy):
    late = rows_of(Linear(by_x=1.0), policy).filter(pl.col("day") >= 30, available=1)
    assert ((late["x"] > 0) == (late["action"] == 1)).mean() > 0.8


@pytest.mark.parametrize("pooling", ["none", "full"])
def test_one_participant_at_a_time_with_late_rows_matches_the_compiled_trial(pooling):
    """A service decides for one person per call, and learns in batches with rows still missing."""
    twin = Linear(by_x=1.0)
    decider = Decider(policy=ThompsonSettings(use="", pooling=pooling).build(briefing(twin)))
    plan = dataclasses.replace(PLAN, participants=4, days=3)
    trial = run_trial(twin, decider, plan, 0, keep_rows=True).record.rows
    decide, learn = jax.jit(Decider.decide, static_argnums=4), jax.jit(Decider.learn)

    def part(tree, *index):
        return jax.tree.map(lambda values: values[index], tree)

    with jax.enable_x64(True):
        shared = decider.policy.start(None)
        people = jax.vmap(lambda: decider.enrol(shared), axis_size=4)()
        for day in range(3):
            rows = part(trial, day)
            for slot, who in np.ndindex(3, 4):
                situation = part(rows.situation, slot, who)
                decision = decide(
                    decider, shared, part(people, who), situation, twin.layout, {}, 0.5
                )[1]
                assert np.allclose(decision.probabilities, rows.decision.probabilities[slot, who])
            on_time = np.arange(12).reshape(3, 4) % 5 < 2
            for arrived in (on_time, ~on_time):
                outcomes = {"y": np.where(arrived, rows.step.outcomes["y"], 1e6)}
                batch = rows._replace(arrived=arrived, step=rows.step._replace(outcomes=outcomes))
                shared, people = learn(decider, shared, people, batch, None)
    assert np.ptp(trial.decision.probabilities[2, ..., 1]) > 0.1
