"""What every built-in policy's table in the study file has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple

from jitwin.core.arrays import Array
from jitwin.core.contracts import Layout, Modelled, Policy
from jitwin.core.errors import JitwinError, suggest
from jitwin.core.expressions import Expression
from jitwin.core.settings import Settings
from jitwin.models.glucose.programme import Programme


class Briefing(NamedTuple):
    """What a team knows of a trial before it starts."""

    layout: Layout
    goal: Expression
    sample: Callable[[Expression], Array]
    """An expression's values at the available decisions of an earlier trial, to set scales by."""
    model: Modelled | None = None
    programme: Programme | None = None
    """The glucose twin's advice, priors and reward."""
    held_out_effect: Callable[[Expression], tuple[float, float]] | None = None
    """The effect on a reward, with its SE, among people that the twin was not fitted on."""

    def reward(self, given: Expression | None) -> Expression:
        """What a policy learns from: its own reward, or else the goal."""
        reward = given or self.goal
        reward.require(self.layout.after_action)
        return reward


class PolicySettings(Settings, ABC):
    usual_search: ClassVar[dict[str, list[float]]] = {}
    """The values that `tune` tries when the study lists none."""

    use: str

    @abstractmethod
    def build(self, briefing: Briefing) -> Policy: ...


def hidden_knowledge(expressions: Iterable[Expression], layout: Layout) -> list[str]:
    """For `Policy.advantages`."""
    read = {name for expression in expressions for name in expression.names}
    hidden = [name for name in layout.unreportable if name in read]
    return [f"reads the true {name}, which no real person could report" for name in hidden]


def action_index(action: int | str, layout: Layout) -> int:
    """From an action's index, or its name where it has one."""
    if isinstance(action, str):
        if action not in layout.action_names:
            hint = (
                suggest(action, layout.action_names) if layout.action_names else "Give its number."
            )
            raise JitwinError(f"there is no action '{action}'. {hint}")
        return layout.action_names.index(action)
    if not 0 <= action < layout.actions:
        raise JitwinError(f"there is no action {action}: they run from 0 to {layout.actions - 1}.")
    return action
