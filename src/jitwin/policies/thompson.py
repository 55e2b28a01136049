"""`thompson`: action-centred Bayesian linear Thompson sampling (Liao and others, 2020).

With baseline features g, advantage features f and chance of treatment p, the reward is

    g'a + p f'b + (action - p) f'c + noise.

Centring the action keeps c right when the baseline model is wrong. The chance of treatment is the
posterior chance that f'c is positive.
"""

from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import PositiveFloat, model_validator

from jitwin.core.arrays import Array
from jitwin.core.contracts import Layout, Policy, Rows, Situation, State
from jitwin.core.errors import JitwinError
from jitwin.core.expressions import Expression
from jitwin.core.noise import Noise
from jitwin.core.settings import Chance, Formula
from jitwin.core.tree import static
from jitwin.models.linear import Gaussian, last_block
from jitwin.policies.base import Briefing, PolicySettings, hidden_knowledge
from jitwin.policies.features import Features, context_features

# Default prior standard deviations, in standard deviations of the reward.
_INTERCEPT_SD, _BASELINE_SD, _EFFECT_SD = 1.0, 0.5, 0.25


class Belief(NamedTuple):
    precision: Array
    shift: Array
    """The precision times the mean."""
    advantage: Gaussian


class Thompson(Policy):
    """Rewards are standardised, so the prior is on the scale of one standard deviation."""

    pooled: bool = static()
    reward: Expression = static()
    reward_centre: float
    reward_scale: float
    noise_sd: float
    baseline: Features
    features: Features
    prior_mean: Array
    prior_sd: Array

    def describe(self, layout: Layout) -> str:
        tailoring = ", ".join(map(str, self.features.expressions)) or "nothing"
        effect = -1 - len(self.features.expressions)
        return (
            f"Thompson sampling with one model for {'everyone' if self.pooled else 'each person'}, "
            f"updated nightly. It learns from {self.reward}, tailors on {tailoring}, and treats "
            f"with a chance of {self.limits[0]:g} to {self.limits[1]:g}. Its prior for the effect "
            f"is {self.prior_mean[effect] * self.reward_scale:.3g} "
            f"(SD {self.prior_sd[effect] * self.reward_scale:.3g})."
        )

    def advantages(self, layout: Layout) -> list[str]:
        read = [self.reward, *self.features.expressions, *self.baseline.expressions]
        return hidden_knowledge(read, layout)

    def start(self, key: Array) -> State:
        return self._prior() if self.pooled else ()

    def enrol(self, shared: State) -> State:
        return () if self.pooled else self._prior()

    def decide(
        self, shared: State, personal: State, situation: Situation, allowed: Array, noise: Noise
    ) -> tuple[Array, State]:
        advantage = (shared if self.pooled else personal).advantage
        baseline, features = (jnp.append(1.0, f(situation)) for f in (self.baseline, self.features))
        variance = jnp.sum(features[:, None] * advantage.covariance * features)
        chance = jax.scipy.special.ndtr(jnp.sum(features * advantage.mean) / jnp.sqrt(variance))
        return jnp.stack([1 - chance, chance]), (baseline, features)

    def learn(self, shared: State, personal: State, rows: Rows, key: Array) -> tuple[State, State]:
        baseline, features = rows.note
        chance = rows.decision.probabilities[..., 1:]
        centred = rows.decision.action[..., None] - chance
        columns = jnp.concatenate([baseline, chance * features, centred * features], axis=-1)
        reward = (self.reward(rows.values()) - self.reward_centre) / self.reward_scale
        usable = rows.arrived & rows.decision.randomized & ~jnp.isnan(reward)
        columns = jnp.where(usable[..., None], columns / self.noise_sd, 0.0)
        reward = jnp.where(usable, reward / self.noise_sd, 0.0)
        if self.pooled:
            return self._update(shared, columns.reshape(reward.size, -1), reward.ravel()), personal
        return shared, jax.vmap(self._update, in_axes=(0, 1, 1))(personal, columns, reward)

    def _prior(self) -> Belief:
        return self._belief(jnp.diag(self.prior_sd**-2), self.prior_mean / self.prior_sd**2)

    def _update(self, belief: Belief, columns: Array, reward: Array) -> Belief:
        return self._belief(belief.precision + columns.T @ columns, belief.shift + reward @ columns)

    def _belief(self, precision: Array, shift: Array) -> Belief:
        size = 1 + len(self.features.expressions)
        return Belief(precision, shift, last_block(precision, shift, size))


class ThompsonSettings(PolicySettings):
    pooling: Literal["none", "full"] = "full"
    features: tuple[Formula, ...] | None = None
    baseline: tuple[Formula, ...] | None = None
    reward: Formula | None = None
    limits: tuple[Chance, Chance] = (0.2, 0.8)
    prior_effect: float | Literal["held_out"] = 0.0
    prior_effect_sd: PositiveFloat | None = None
    noise_sd: PositiveFloat | None = None

    @model_validator(mode="after")
    def _ordered_limits(self) -> Self:
        if self.limits[0] > self.limits[1]:
            raise ValueError("limits should be [least, greatest].")
        return self

    def build(self, briefing: Briefing) -> Policy:
        if briefing.layout.actions != 2:
            raise JitwinError(
                f"it takes two actions, and the twin has {briefing.layout.actions}. "
                'For any number, there is use = "thompson_arms".'
            )
        reward = briefing.reward(self.reward)
        context = context_features(briefing)
        features = context if self.features is None else self.features
        baseline = dict.fromkeys([*context, *features]) if self.baseline is None else self.baseline

        rewards = briefing.sample(reward)
        scale = float(np.nanstd(rewards))
        if not scale > 0:
            raise JitwinError(f'the reward "{reward}" never varies in the data.')
        effect, usual_sd = self._prior(briefing, reward, scale)
        effect_sd = (self.prior_effect_sd or usual_sd) / scale
        effect_sds = [effect_sd, *[effect_sd / 2] * len(features)]
        effect_means = [effect / scale, *[0.0] * len(features)]
        return Thompson(
            limits=self.limits,
            pooled=self.pooling == "full",
            reward=reward,
            reward_centre=float(np.nanmean(rewards)),
            reward_scale=scale,
            noise_sd=self.noise_sd / scale
            if self.noise_sd
            else _unexplained(rewards / scale, [briefing.sample(term) for term in baseline]),
            baseline=Features.standardised(tuple(baseline), briefing),
            features=Features.standardised(features, briefing),
            prior_mean=np.array([0.0] * (1 + len(baseline)) + 2 * effect_means),
            prior_sd=np.array([_INTERCEPT_SD, *[_BASELINE_SD] * len(baseline), *2 * effect_sds]),
        )

    def _prior(self, briefing: Briefing, reward: Expression, scale: float) -> tuple[float, float]:
        """The effect's mean, and its default SD. An estimate may be off by its own size."""
        if self.prior_effect != "held_out":
            return self.prior_effect, _EFFECT_SD * scale
        if briefing.held_out_effect is None:
            raise JitwinError(
                'prior_effect = "held_out" needs people apart: set twin.hold_out = 0.25.'
            )
        estimate, se = briefing.held_out_effect(reward)
        return estimate, float(np.hypot(estimate, se))


def _unexplained(rewards: Array, baseline: list[Array]) -> float:
    """The standard deviation of the reward around its regression on the baseline features."""
    table = np.column_stack([rewards, *baseline])
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < 10 * table.shape[1]:
        return 1.0
    table = table - table.mean(axis=0)
    residuals = table[:, 0] - table[:, 1:] @ np.linalg.lstsq(table[:, 1:], table[:, 0])[0]
    return max(float(residuals.std()), 0.05)
