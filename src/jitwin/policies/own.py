"""The study's table for a user's own policy. Its other keys go to the class."""

import inspect

from pydantic import ConfigDict

from jitwin.core.contracts import Policy
from jitwin.core.errors import JitwinError
from jitwin.core.users_code import Use, pickled
from jitwin.policies.base import Briefing, PolicySettings
from jitwin.policies.plain import Hosted, PlainPolicy


class OwnPolicySettings(PolicySettings):
    model_config = ConfigDict(extra="allow")

    use: Use

    def build(self, briefing: Briefing) -> Policy:
        if not issubclass(kind := self.use.kind, Policy | PlainPolicy):
            raise JitwinError(f"{self.use} should subclass Policy or PlainPolicy of jitwin.custom.")
        policy = self.use.made(self.model_extra)
        if isinstance(policy, Policy):
            return policy
        label = inspect.cleandoc(kind.__doc__ or kind.__name__).partition("\n")[0]
        return Hosted(
            source=pickled(policy), label=label, layout=briefing.layout, reward=briefing.goal
        )
