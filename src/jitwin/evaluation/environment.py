"""Any twin as a Gymnasium environment. An episode is one participant's trial."""

import functools
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from jitwin.core import noise
from jitwin.core.arrays import Array
from jitwin.core.compiling import compiled
from jitwin.core.conditions import Conditions
from jitwin.core.contracts import Clock, Guard, Rows, Situation, State, Twin
from jitwin.core.decider import Decider, Person
from jitwin.core.engine import Plan, twin_for
from jitwin.core.errors import JitwinError
from jitwin.core.expressions import Expression
from jitwin.core.goal import score_day
from jitwin.core.loop import streams
from jitwin.core.noise import Noise
from jitwin.policies.fixed import constant

_MOST = np.finfo(np.float32).max


class _Moment(NamedTuple):
    """Just before a decision."""

    world: State
    person: Person
    present: Array
    sums: Array
    situation: Situation
    luck: dict[str, Noise]
    allowed: Array


class TwinEnvironment(gymnasium.Env[np.ndarray, Any]):
    """`observed` names an observation's entries. The reward is the study's goal."""

    def __init__(self, twin: Twin, guards: tuple[Guard, ...], plan: Plan) -> None:
        layout, self._twin, self._plan = twin.layout, twin, plan
        shown = (name for name in layout.context if name not in layout.unreportable)
        self.observed = (*shown, "day", "slot", "available")
        self.observation_space = gymnasium.spaces.Box(-_MOST, _MOST, (len(self.observed),))
        self.action_space = gymnasium.spaces.Discrete(layout.actions)
        self._deciders = [
            Decider(policy=constant(action, layout.actions), guards=guards)
            for action in range(layout.actions)
        ]
        self._now: _Moment | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may name the `replicate` and the `participant` of a simulated trial."""
        super().reset(seed=seed)
        plan, decider, options = self._plan, self._deciders[0], options or {}
        replicate = options.get("replicate", int(self.np_random.integers(2**40, 2**62)))
        self._drawn = twin_for(self._twin, plan.seed, replicate)
        keys = noise.keys(_streams(self._twin, decider), plan.seed, replicate)
        self._luck = keys, options.get("participant", 0)
        self._now = _first(self._drawn, decider, *self._luck, plan.goal)
        return self._observation(), {"action_mask": np.int8(self.action_masks())}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """An action that is not allowed gives way to no treatment, as in a trial."""
        if self._now is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        if not self.action_space.contains(action):
            raise JitwinError(f"there is no action {action!r}: they are {self.action_space}.")
        decider, layout = self._deciders[int(action)], self._twin.layout
        self._now, reward, info = _next(
            self._drawn, decider, *self._luck, self._now, self._plan.goal
        )
        terminated = layout.leaving_ends_rewards and not self._now.present
        truncated = bool(self._now.situation.clock.day >= self._plan.days)
        info["outcomes"] = {
            n: own for n, own in info["outcomes"].items() if not np.isnan(own).any()
        }
        info["action_mask"] = np.int8(self.action_masks())
        return self._observation(), float(reward), terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """What availability and the guards allow now."""
        assert self._now is not None
        return self._now.allowed

    def _observation(self) -> np.ndarray:
        assert self._now is not None
        values = self._now.situation.values()
        return np.array([values[name] for name in self.observed], np.float32)


def _streams(twin: Twin, decider: Decider) -> noise.Scopes:
    return streams(twin, decider.policy, Conditions())


def _shown(
    twin: Twin, decider: Decider, keys: dict[str, Array], who: Array, time: Array, *kept: Any
) -> _Moment:
    world, person, present, sums = kept
    luck = noise.by_scope(_streams(twin, decider), keys, ["twin", "engine"], who, time)
    clock = Clock(time, *jnp.divmod(time, twin.layout.slots))
    world, situation = twin.show(world, clock, luck["twin"])
    seen = situation._replace(available=jnp.bool_(situation.available) & present)
    allowed = decider.allowed(person.guards, seen, twin.layout.actions)
    return _Moment(world, person, present, sums, seen, luck, allowed)


@functools.partial(compiled, static=(4,))
def _first(
    twin: Twin, decider: Decider, keys: dict[str, Array], who: Array, goal: Expression
) -> _Moment:
    world = twin.person(noise.by_scope(_streams(twin, decider), keys, ["person"], who, 0)["person"])
    kept = world, decider.enrol(()), jnp.bool_(True), jnp.zeros((2, len(goal.names), 1))
    return _shown(twin, decider, keys, who, jnp.int64(0), *kept)


@functools.partial(compiled, static=(5,))
def _next(
    twin: Twin, decider: Decider, keys: dict[str, Array], who: Array, now: _Moment, goal: Expression
) -> tuple[_Moment, Array, dict[str, Any]]:
    layout, clock, luck = twin.layout, now.situation.clock, now.luck
    person, decision, note = decider.decide(
        (), now.person, now.situation, layout, {}, luck["engine"]["action"]
    )
    world, step = twin.step(now.world, now.situation, decision.action, luck["twin"])
    rows = Rows(now.situation, note, decision, step, now.present)
    rows = jax.tree.map(lambda one: jnp.asarray(one)[None, None], rows)
    people = decider.receive(jax.tree.map(lambda one: one[None], person), rows)
    length = layout.period_of(goal) * layout.slots  # Each decision is scored as if it were a day.
    score, sums = score_day(goal, length, clock.time, rows, now.sums)
    kept = (
        world,
        jax.tree.map(lambda each: each[0], people),
        now.present & ~jnp.bool_(step.left),
        sums,
    )
    info = {"action": step.delivered, "outcomes": step.outcomes}
    return _shown(twin, decider, keys, who, clock.time + 1, *kept), score[0], info
