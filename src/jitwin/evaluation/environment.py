"""Any twin as a Gymnasium environment. An episode is one participant's trial."""

from typing import Any

import gymnasium
import numpy as np

from jitwin.core.contracts import Guard, Twin
from jitwin.core.engine import Plan
from jitwin.core.errors import JitwinError
from jitwin.evaluation.stepping import Moment, Subject
from jitwin.twins.intake import known

_MOST = np.finfo(np.float32).max


class TwinEnvironment(gymnasium.Env[np.ndarray, Any]):
    """`observed` names an observation's entries. The reward is the study's goal."""

    def __init__(self, twin: Twin, guards: tuple[Guard, ...], plan: Plan) -> None:
        layout, self._twin, self._guards, self._plan = twin.layout, twin, guards, plan
        shown = (name for name in layout.context if name not in layout.unreportable)
        self.observed = (*shown, "day", "slot", "available")
        self.observation_space = gymnasium.spaces.Box(-_MOST, _MOST, (len(self.observed),))
        self.action_space = gymnasium.spaces.Discrete(layout.actions)
        self._ends_on_leaving = layout.leaving_ends_rewards
        self._subject: Subject | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may name the `replicate` and the `participant` of a simulated trial."""
        super().reset(seed=seed)
        who = {"replicate": int(self.np_random.integers(2**40, 2**62)), "participant": 0}
        self._subject = Subject(self._twin, self._guards, self._plan, **who | (options or {}))
        return self._observation(), {"action_mask": np.int8(self.action_masks())}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._subject is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        if not self.action_space.contains(action):
            raise JitwinError(f"there is no action {action!r}: they are {self.action_space}.")
        reward, step = self._subject.take(int(action))
        terminated = self._ends_on_leaving and not self._now.present
        truncated = bool(self._now.situation.clock.day >= self._plan.days)
        info = {"action": int(step.delivered), "outcomes": known(step.outcomes)}
        mask = {"action_mask": np.int8(self.action_masks())}
        return self._observation(), reward, terminated, truncated, info | mask

    def action_masks(self) -> np.ndarray:
        """What availability and the guards allow now."""
        return self._now.allowed

    @property
    def _now(self) -> Moment:
        assert self._subject is not None, "call reset() first"
        return self._subject.now

    def _observation(self) -> np.ndarray:
        values = self._now.situation.values()
        return np.array([values[name] for name in self.observed], np.float32)
