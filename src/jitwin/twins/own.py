"""The study's [twin] table for a user's own twin. Its other keys go to the class."""

import inspect
from typing import Any, ClassVar

import numpy as np
from pydantic import ConfigDict

from jitwin.core.contracts import Modelled, Twin
from jitwin.core.errors import JitwinError
from jitwin.core.users_code import Use
from jitwin.data.table import TrialTable
from jitwin.twins.base import BuiltInSettings, Check, VariantKeys


class OwnVariant(VariantKeys):
    model_config = ConfigDict(extra="allow")


class OwnTwinSettings(BuiltInSettings):
    model_config = ConfigDict(extra="allow")
    variant_keys: ClassVar[type[VariantKeys]] = OwnVariant

    use: Use

    @property
    def size(self) -> tuple[int, int]:
        return 100, 56

    def build(self) -> Twin:
        if not issubclass(self.use.kind, Twin):
            raise JitwinError(f"twin.use: {self.use} should subclass Twin of jitwin.custom.")
        return self.use.made(self.model_extra)

    def describe(self) -> str:
        keys = ", ".join(f"{key} = {value}" for key, value in (self.model_extra or {}).items())
        return f"{self.use.kind.__name__}, {f'with {keys}' if keys else 'as it is'}."

    def assumptions(self) -> list[str]:
        said = inspect.cleandoc(self.use.kind.__doc__ or "")
        return [f"The people are synthetic, and come from {self.use}.", *filter(None, [said])]

    def card(self) -> dict[str, Any]:
        return {"use": "own", "is_uncertain": self.use.kind.is_uncertain}

    def briefing(self) -> dict[str, Any]:
        return {"model": self.build()} if issubclass(self.use.kind, Modelled) else {}

    def check(self, table: TrialTable) -> list[Check]:
        available, checks = float(table["available"].mean()), []
        for name in filter(table.columns.__contains__, table.layout.context):
            share = float(np.isfinite(table[name]).mean())
            checks.append(Check(f"{name} is finite", f"{share:.1%}", "Always", "", share == 1))
        for name in filter(table.columns.__contains__, table.layout.outcomes):
            known = table[name][np.isfinite(table[name])]
            sd = float(known.std()) if len(known) else 0.0
            checks.append(Check(f"{name} varies", f"SD {sd:.3g}", "Above 0", "", sd > 0))
        return [Check("Availability", f"{available:.1%}", "Above 0", "", available > 0), *checks]
