"""The study's [twin] table for a fitted twin, and what its variants may change."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jitwin.core.contracts import Layout
from jitwin.core.errors import JitwinError, suggest
from jitwin.core.settings import Chance, Settings
from jitwin.twins.base import VariantKeys
from jitwin.twins.fitted.cast import Heterogeneity
from jitwin.twins.fitted.choice import FamilyName
from jitwin.twins.fitted.fitting import Recipe
from jitwin.twins.fitted.graph import Graph

Signed = Annotated[float, Field(ge=-100, le=100)]
Size = Annotated[float, Field(ge=0, le=100)]
Effect = Annotated[float, Field(ge=-3, le=3)]
Part = Literal["both", "gate", "amount"]


class VariantSettings(Settings):
    """What both [twin] and a variant may set."""

    effect_scale: Signed = 1.0
    standardized_effect: Effect | None = None
    effect_part: Part | None = None
    effect_spread: Size = 1.0
    harmed: Chance = 0.0
    carry_over: bool = True
    effect_follows: Literal["day", "dose"] | None = None
    habituation: Size = 0.0
    burden: Size = 0.0
    shift: dict[str, Signed] = Field(default_factory=dict)
    person_scale: Size = 1.0
    noise_scale: Size = 1.0
    add_edges: dict[str, Signed] = Field(default_factory=dict, max_length=50)
    remove_edges: tuple[str, ...] = Field(default=(), max_length=50)
    season: Signed = 0.0
    season_peak: float = 0.0
    trend_reach: Size = 0.0
    dropout_scale: Size = 1.0
    dropout_per_treatment: Chance | None = None
    after_dropout: Literal["untreated", "lowest"] | Signed = "untreated"
    missing_scale: Size = 1.0
    measurement_error: dict[str, Size] = Field(default_factory=dict)
    source_error: dict[str, Size] = Field(default_factory=dict)

    def merged(self, changes: "VariantSettings") -> "VariantSettings":
        """With the keys that `changes` gives. Tables join key by key."""
        keys = set(VariantSettings.model_fields)
        own = self.model_dump(include=keys, exclude_unset=True)
        for key, value in changes.model_dump(include=keys, exclude_unset=True).items():
            own[key] = own.get(key, {}) | value if isinstance(value, dict) else value
        return VariantSettings.model_validate(own)


class FittedVariant(VariantSettings, VariantKeys):
    pass


class AssumedVariable(Settings):
    """Context that nobody measured: standard normal, with its effects in residual SDs."""

    persistence: float = Field(default=0.5, ge=0, lt=1)
    every: Literal["decision", "day", "week", "never"] = "decision"
    hidden: bool = False
    effects: dict[str, Signed] = Field(default_factory=dict)
    moderates: float = Field(default=0.0, ge=-10, le=10)
    """The share by which the effect changes for each of its SDs."""


class Assumed(Settings):
    standardized_effect: Effect | None = None
    outcome: str | None = None
    part: Part = "both"
    effect_sd: Size = 0.5
    """Between people, as a share of the mean effect."""
    variables: dict[str, AssumedVariable] = Field(default_factory=dict, max_length=10)


class TwinSettings(VariantSettings):
    variant_keys: ClassVar[type[VariantKeys]] = FittedVariant

    use: Literal["fitted"] = "fitted"
    path: Path | None = None
    families: dict[str, FamilyName] = Field(default_factory=dict)
    moderators: tuple[str, ...] | None = None
    heterogeneity: Heterogeneity = "random"
    strata: str | None = None
    replay: tuple[str, ...] = ()
    dropout: bool = True
    hold_out: float = Field(default=0.0, ge=0, le=0.9)
    assume: Assumed = Assumed()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.heterogeneity == "strata") != (self.strata is not None):
            raise ValueError(
                'heterogeneity = "strata" goes with `strata`, the context that names them.'
            )
        of_fit = {"families", "moderators", "heterogeneity", "replay", "dropout", "hold_out"}
        if self.path and (given := self.model_fields_set & {*of_fit, "source_error"}):
            raise ValueError(f"{min(given)} cannot change a saved twin.")
        return self

    def recipe(self, layout: Layout, graph: Graph) -> Recipe:
        measured = [name for name in layout.context if name not in layout.unreportable]
        for key, names, known in [
            ("families", self.families, (*measured, *layout.outcomes)),
            ("moderators", self.moderators or (), ("day", "slot", "load", *measured)),
            ("replay", self.replay, (*measured, "available")),
            ("strata", filter(None, [self.strata]), measured),
        ]:
            for name in names:
                if name not in known:
                    raise JitwinError(f"twin.{key}: there is no '{name}'. {suggest(name, known)}")
        families = dict(self.families)
        for latent in layout.unreportable:
            families[latent] = "continuous"
        return Recipe(
            families,
            self.moderators,
            graph,
            self.heterogeneity,
            self.strata,
            self.replay,
            self.dropout,
        )
