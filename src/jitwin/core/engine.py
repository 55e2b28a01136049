"""Decide, step and learn, and the compiled trial that repeats them.

Each day runs in this order. At every slot the twin shows each participant's situation, guards and
policy decide, the engine draws, and the twin steps. At night the guards and then the policy
learn from that day's rows.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jitwin.core import noise
from jitwin.core.arrays import Array, computed_once
from jitwin.core.compiling import compiled
from jitwin.core.contracts import (
    Clock,
    Decision,
    Guard,
    Layout,
    Policy,
    Rows,
    Situation,
    State,
    Twin,
)
from jitwin.core.draw import draw_action
from jitwin.core.errors import JitwinError
from jitwin.core.expressions import Expression
from jitwin.core.goal import evened, score_day
from jitwin.core.noise import Noise, Stream
from jitwin.core.tree import Tree

REPLICATES_PER_DRAW = 2
"""Replicates that share one draw of the twin's parameters. Two are the fewest that can tell chance
within a trial from uncertainty about the twin, which leaves the most draws."""

_ACTION = Stream("action", "uniform")


class Person(NamedTuple):
    """What the policy and the guards keep about one participant."""

    policy: State
    guards: tuple[State, ...]


class Decider(Tree):
    """A policy under its guards: all that a trial, simulated or real, needs of an algorithm."""

    policy: Policy
    guards: tuple[Guard, ...] = ()

    def enrol(self, shared: State) -> Person:
        return Person(self.policy.enrol(shared), tuple(guard.enrol() for guard in self.guards))

    def allowed(self, guards: tuple[State, ...], situation: Situation, actions: int) -> Array:
        allowed = (jnp.arange(actions) == 0) | jnp.bool_(situation.available)
        for guard, state in zip(self.guards, guards, strict=True):
            allowed &= guard.allowed(state, situation, actions)
        return allowed

    def guards_after(
        self, guards: tuple[State, ...], situation: Situation, action: Array
    ) -> tuple[State, ...]:
        pairs = zip(self.guards, guards, strict=True)
        return tuple(guard.observe(state, situation, action) for guard, state in pairs)

    def decide(
        self,
        shared: State,
        person: Person,
        situation: Situation,
        layout: Layout,
        luck: Noise,
        uniform: Array,
    ) -> tuple[Person, Decision, State]:
        """One participant's decision, with their new state and the policy's note."""
        allowed = self.allowed(person.guards, situation, layout.actions)
        wanted, note = self.policy.decide(shared, person.policy, situation, allowed, luck)
        decision = draw_action(wanted, allowed, self.policy.limits, uniform, layout.has_untreated)
        person = Person(
            self.policy.observe(person.policy, situation, decision.action),
            self.guards_after(person.guards, situation, decision.action),
        )
        return person, decision, note

    def learn(self, shared: State, people: Person, rows: Rows, key: Array) -> tuple[State, Person]:
        told = rows.step.outcomes | (rows.step.reported or {})
        rows = rows._replace(step=rows.step._replace(outcomes=told))
        guards = tuple(
            jax.vmap(guard.learn, in_axes=(0, 1))(state, rows)
            for guard, state in zip(self.guards, people.guards, strict=True)
        )
        if rows.step.context is not None:
            allowed = functools.partial(self.allowed, actions=rows.decision.probabilities.shape[-1])
            after = rows.situation._replace(context=rows.step.context)
            by_row = jax.vmap(jax.vmap(allowed), in_axes=(None, 0))
            rows = rows._replace(allowed_after=by_row(guards, after))
        shared, personal = self.policy.learn(shared, people.policy, rows, key)
        return shared, Person(personal, guards)


@dataclass(frozen=True)
class Plan:
    """The coming trial."""

    participants: int
    days: int
    goal: Expression
    seed: int = 1


class Trial(NamedTuple):
    """One simulated trial. Goals are means per decision, over every planned decision."""

    goal_by_participant: Array
    goal_by_day: Array
    treatments_by_day: Array
    """Treatments per participant."""
    retention: Array
    """The share of participants who never left."""
    tracked: Array
    """The mean of each tracked outcome, over the decisions that have it."""
    errors_by_day: Array
    """The mean relative error of the policy's estimates, each night. NaN where it has none."""
    failures_by_day: Array
    blocked_by_day: Array
    """Decisions at which the guards left no action at all."""
    rows: Rows | None
    """Arrays that start with the axes (day, slot, participant), where they were asked for."""


def run_trial(
    twin: Twin, decider: Decider, plan: Plan, replicate: int, *, keep_rows: bool = False
) -> Trial:
    """Simulate one replicate. Pass the twin through `twin_for` first to vary its parameters."""
    keys = {
        scope: np.array([noise.key(plan.seed, replicate, f"{scope}/{s.name}") for s in streams])
        for scope, streams in _streams(twin, decider.policy).items()
    }
    keys["learning"] = noise.key(plan.seed, replicate, "learning")
    trial: Trial = _trial(twin, decider, keys, plan.participants, plan.days, plan.goal, keep_rows)
    if trial.blocked_by_day.any():
        raise JitwinError(
            f"on day {np.argmax(trial.blocked_by_day > 0)} of replicate {replicate} the guards "
            "allowed no action, and this twin needs one. "
            'Forbid only some, as in "action != 1 or ...".'
        )
    if trial.failures_by_day.any():
        raise JitwinError(
            f"on day {np.argmax(trial.failures_by_day > 0)} of replicate {replicate} it gave "
            "probabilities that are missing, negative or do not add up to 1. "
            "If it learns, a lower learning_rate may keep its values finite."
        )
    if not np.isfinite(trial.goal_by_day).all():
        raise JitwinError(
            f'the goal "{plan.goal}" is not a finite number on day '
            f"{np.argmin(np.isfinite(trial.goal_by_day))} of replicate {replicate}. "
            "Does it, or a formula behind it, take the log of zero, divide by zero, or read an "
            "outcome that is sometimes missing?"
        )
    return trial


def twin_for(twin: Twin, seed: int, replicate: int) -> Twin:
    """The twin with the parameters that this replicate meets."""
    draw = replicate // REPLICATES_PER_DRAW
    return twin.draw(np.random.default_rng(noise.key(seed, draw, "parameters")))


def _streams(twin: Twin, policy: Policy) -> dict[str, tuple[Stream, ...]]:
    return {
        "person": twin.person_noise,
        "twin": twin.decision_noise,
        "policy": policy.decision_noise,
        "engine": (_ACTION,),
    }


class _Participant(NamedTuple):
    world: State
    person: Person
    present: Array


def _decision_point(
    twin: Twin,
    decider: Decider,
    shared: State,
    clock: Clock,
    participant: _Participant,
    luck: dict[str, Noise],
) -> tuple[_Participant, Rows]:
    world, situation = twin.show(participant.world, clock, luck["twin"])
    seen = situation._replace(
        available=jnp.bool_(situation.available) & participant.present,
        world=None if decider.policy.deployable else (twin, world),
    )
    person, decision, note = decider.decide(
        shared,
        participant.person,
        seen,
        twin.layout,
        luck["policy"],
        luck["engine"][_ACTION.name],
    )
    world, step = twin.step(world, situation, decision.action, luck["twin"])
    after = _Participant(world, person, participant.present & ~jnp.bool_(step.left))
    return after, Rows(seen, note, decision, step, arrived=participant.present)


def _errors(policy: Policy, personal: State, context: dict[str, Array], layout: Layout) -> Array:
    estimates = jax.vmap(policy.estimates)(personal) if jax.tree.leaves(personal) else {}
    ratios = (estimates.get(name, jnp.nan) / context[name][-1] for name in layout.estimable)
    return jnp.array([jnp.abs(ratio - 1).mean() for ratio in ratios])


@functools.partial(compiled, static=(3, 4, 5, 6))
def _trial(
    twin: Twin,
    decider: Decider,
    keys: dict[str, Array],
    participants: int,
    days: int,
    goal: Expression,
    keep_rows: bool,
) -> Trial:
    streams = _streams(twin, decider.policy)
    everyone, slots = jnp.arange(participants), jnp.arange(twin.layout.slots)
    learning_key = jax.random.wrap_key_data(keys["learning"], impl="threefry2x32")

    def supply(scopes: list[str], time: Array) -> dict[str, Noise]:
        used = [scope for scope in scopes if streams[scope]]
        numbers = iter(
            noise.supply(
                [stream for scope in used for stream in streams[scope]],
                jnp.concatenate([keys[scope] for scope in used]) if used else None,
                everyone,
                time,
            )
        )
        return {scope: {s.name: next(numbers) for s in streams[scope]} for scope in scopes}

    def run_day(carry: Any, day: Array) -> tuple[Any, Any]:
        shared, people, totals, tallies, sums = carry
        times = day * len(slots) + slots

        def run_slot(people: _Participant, inputs: Any) -> tuple[_Participant, Rows]:
            time, slot, luck = inputs
            clock = Clock(time, day, slot)
            point = functools.partial(_decision_point, twin, decider, shared, clock)
            return jax.vmap(point)(people, luck)

        luck = supply(["twin", "policy", "engine"], times[:, None])
        people, rows = jax.lax.scan(run_slot, people, (times, slots, luck))
        key = jax.random.fold_in(learning_key, day + 1)
        shared, persons = decider.learn(shared, people.person, rows, key)
        scores, sums = score_day(goal, period, day, rows, sums)
        treated = (rows.step.delivered != 0) | (not twin.layout.has_untreated)
        summary = (
            scores.mean(),
            jnp.sum(treated & rows.arrived) / participants,
            _errors(decider.policy, persons.policy, rows.situation.context, twin.layout),
            jnp.sum(rows.decision.failed & rows.decision.eligible),
            jnp.sum(rows.decision.probabilities.sum(axis=-1) == 0),
            rows if keep_rows else None,
        )
        if names := twin.layout.tracked:
            values = computed_once(jnp.array([rows.step.outcomes[name] for name in names]))
            tallies += jnp.array([jnp.nansum(values, axis=1), jnp.sum(~jnp.isnan(values), axis=1)])
        return (shared, people._replace(person=persons), totals + scores, tallies, sums), summary

    shared = decider.policy.start(jax.random.fold_in(learning_key, 0))
    people = jax.vmap(
        lambda luck: _Participant(twin.person(luck), decider.enrol(shared), jnp.bool_(True)),
        axis_size=participants,
    )(supply(["person"], 0)["person"])
    period = twin.layout.period_of(goal)
    sums = jnp.zeros((2, len(goal.names) if period else 0, participants))
    tallies = jnp.zeros((2, len(twin.layout.tracked), participants))
    (_, people, totals, tallies, _), (goals, treatments, *by_day) = jax.lax.scan(
        run_day, (shared, people, jnp.zeros(participants), tallies, sums), jnp.arange(days)
    )
    tracked = jnp.divide(*tallies.sum(axis=-1))
    retention = people.present.mean(dtype=float)
    return Trial(totals / days, evened(goals, period), treatments, retention, tracked, *by_day)
