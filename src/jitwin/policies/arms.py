"""`ucb` and `thompson_arms`: bandits that learn each action's mean reward on its own."""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from pydantic import Field, PositiveFloat

from jitwin.core.arrays import Array
from jitwin.core.contracts import Layout, Policy, Rows, Situation, State
from jitwin.core.expressions import Expression
from jitwin.core.noise import Noise, Stream
from jitwin.core.settings import Formula
from jitwin.core.tree import static
from jitwin.policies.base import Briefing, PolicySettings, hidden_knowledge
from jitwin.policies.greedy import best_allowed
from jitwin.policies.opening import or_default

_DRAWS = 8


class Arms(Policy):
    """A Gaussian posterior for each action. The state has two rows: counts, and total rewards."""

    samples: bool = static()
    pooled: bool = static()
    actions: int = static()
    opening: str = static()
    reward: Expression = static()
    prior_mean: float
    prior_sd: float
    noise_sd: float
    exploration: float

    @property
    def pools(self) -> bool:
        return self.pooled

    @property
    def decision_noise(self) -> tuple[Stream, ...]:
        return (Stream("arms", "normal", (_DRAWS, self.actions)),) if self.samples else ()

    def describe(self, layout: Layout) -> str:
        whom = "everyone together" if self.pooled else "each person"
        return (
            f"{'Thompson sampling' if self.samples else 'Upper confidence bounds'} on each "
            f"action's mean {self.reward}, for {whom}"
            f". Each prior is {self.prior_mean:.3g} (SD {self.prior_sd:.3g})."
        )

    def advantages(self, layout: Layout) -> list[str]:
        return hidden_knowledge([self.reward], layout)

    def start(self, key: Array) -> State:
        return jnp.zeros((2, self.actions)) if self.pooled else ()

    def enrol(self, shared: State) -> State:
        return () if self.pooled else jnp.zeros((2, self.actions))

    def decide(
        self, shared: State, personal: State, situation: Situation, allowed: Array, noise: Noise
    ) -> tuple[Array, State]:
        counts, totals = shared if self.pooled else personal
        prior = (self.noise_sd / self.prior_sd) ** 2
        mean = (totals + prior * self.prior_mean) / (counts + prior)
        reach = self.exploration * self.noise_sd / jnp.sqrt(counts + prior)
        arms = allowed.at[0].set(~allowed[1:].any()) if self.opening else allowed
        if self.samples:
            winners = best_allowed(mean + reach * noise["arms"], arms)
            wins = jax.nn.one_hot(winners, self.actions).sum(axis=0)
        else:
            bounds = jnp.where(
                arms, mean + reach * jnp.sqrt(2 * jnp.log(counts.sum() + 2)), -jnp.inf
            )
            wins = bounds == bounds.max()
        return or_default(wins / wins.sum(), situation, allowed, self.opening), ()

    def learn(self, shared: State, personal: State, rows: Rows, key: Array) -> tuple[State, State]:
        reward = jnp.broadcast_to(self.reward(rows.values()), rows.arrived.shape)
        known = rows.arrived & rows.decision.eligible & ~jnp.isnan(reward)
        taken = known[..., None] & (rows.step.delivered[..., None] == jnp.arange(self.actions))
        new = jnp.stack([taken, jnp.where(taken, reward[..., None], 0.0)], axis=-2).sum(axis=0)
        return (shared + new.sum(axis=0), personal) if self.pooled else (shared, personal + new)


class ArmsSettings(PolicySettings):
    usual_search: ClassVar = {"exploration": [0.1, 0.25, 0.5, 1.0]}

    pooling: Literal["none", "full"] = "none"
    reward: Formula | None = None
    exploration: float = Field(default=1.0, ge=0, le=100)
    prior_sd: PositiveFloat | None = None
    noise_sd: PositiveFloat | None = None

    def build(self, briefing: Briefing) -> Policy:
        reward = briefing.reward(self.reward)
        mean, scale = briefing.scale_of(reward)
        return Arms(
            samples=self.use == "thompson_arms",
            pooled=self.pooling == "full",
            actions=briefing.layout.actions,
            opening=briefing.layout.opening,
            reward=reward,
            prior_mean=mean,
            prior_sd=self.prior_sd or scale / 2**0.5,
            noise_sd=self.noise_sd or scale / 2**0.5,
            exploration=self.exploration,
        )
