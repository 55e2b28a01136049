"""Changes to a fitted twin's regressions: assumed parts, edges, shifts and scales."""

from collections.abc import Callable, Iterable

import numpy as np

from jitwin.core.errors import JitwinError, place, suggest
from jitwin.models.families import Continuous
from jitwin.models.quantiles import SCORES
from jitwin.models.regression import TIMES, Regression, Uncertainty
from jitwin.twins.fitted.edges import sources
from jitwin.twins.fitted.graph import lookbacks_of, read_parent, require_paced, term_names
from jitwin.twins.fitted.settings import AssumedVariable, Part
from jitwin.twins.fitted.terms import ACTION, DAY, INTERCEPT, LOAD, Coding, moderated
from jitwin.twins.fitted.twin import FittedTwin
from jitwin.twins.fitted.variable import Variable

_LOGIT_SD = np.pi / np.sqrt(3)
_REACH = 4.0


def variable_of(twin: FittedTwin, name: str, among: Iterable[Variable] | None = None) -> Variable:
    known = {variable.name: variable for variable in among or twin.variables if variable.amount}
    if name not in known:
        raise JitwinError(f"the twin has no model of '{name}'. {suggest(name, known)}")
    return known[name]


def of_node(twin: FittedTwin, name: str, change: Callable[[Regression], Regression]) -> FittedTwin:
    own = variable_of(twin, name).parts
    return twin.changed(lambda key, part: change(part) if key in own else part)


def shifted(twin: FittedTwin, name: str, size: float) -> FittedTwin:
    if twin.cast and name in twin.cast.paths:
        raise JitwinError(f"'{name}' is taken from the data's people, so it cannot be shifted.")
    return of_node(twin, name, lambda part: part.plus(INTERCEPT, size * part.unit))


def with_effect(
    twin: FittedTwin, outcome: str, where: Part, size: float, spread: float
) -> FittedTwin:
    """An assumed effect of about `size` residual SDs, which varies by `spread` of itself."""
    variable = variable_of(twin, outcome, twin.outcomes)
    if variable.changes != "decision":
        raise JitwinError(f"an assumed effect needs an outcome of each decision, not '{outcome}'.")
    if where == "gate" and not variable.gate:
        raise JitwinError(f"'{outcome}' is not zero-heavy, so it has no gate to carry the effect.")

    def change(key: str, part: Regression) -> Regression:
        if key not in variable.parts:
            return part
        own = size * (_LOGIT_SD if part is variable.gate else part.unit)
        own *= where in ("both", key.rpartition("/")[2])
        return part.plus(ACTION, own, spread * abs(own))

    return twin.changed(change)


def with_stated_effect(twin: FittedTwin, outcome: str, size: float) -> FittedTwin:
    """The fitted mean effect moved by `size`. It is then a given, with no uncertainty."""
    if not any(ACTION in part.terms for part in variable_of(twin, outcome).parts.values()):
        raise JitwinError(f"standardized_effect needs the action as a parent of '{outcome}'.")

    def change(part: Regression) -> Regression:
        stated = np.arange(len(part.coefficients)) == part.terms.index(ACTION)
        return part.plus(ACTION, size * part.unit).scaled(doubt=1.0 - stated)

    return of_node(twin, outcome, change)


def with_variable(twin: FittedTwin, name: str, assumed: AssumedVariable) -> FittedTwin:
    """It comes first at each decision."""
    if name in twin.layout.after_action:
        raise JitwinError(f"the twin already has a '{name}'.")
    persistence = assumed.persistence * (assumed.every != "never")
    spread = float(np.sqrt(1 - persistence**2))
    model = Regression(
        family=Continuous(power=1.0, whole=False, least=-_REACH, most=_REACH),
        terms=(INTERCEPT, f"last {name}"),
        varying=(),
        coefficients=np.array([0.0, persistence]),
        spread=spread,
        person_sd=np.zeros(0),
        uncertainty=Uncertainty(
            root=np.zeros((2, 2)),
            spread_quantiles=np.full(len(SCORES), spread),
            person_sd_quantiles=np.zeros((0, len(SCORES))),
        ),
    )
    flags = {"flags_zero": False, "counts_runs": False}
    coding = Coding(
        name=name,
        power=1.0,
        zero_share=0.0,
        least=-_REACH,
        most=_REACH,
        centre=0.0,
        scale=1.0,
        **flags,
    )
    twin = twin.replace(
        context=(Variable(coding=coding, changes=assumed.every, amount=model), *twin.context),
        assumed=(*twin.assumed, name),
        hidden=(*twin.hidden, *[name] * assumed.hidden),
    )
    for child, size in assumed.effects.items():
        twin = with_edge(twin, f"{name} -> {child}", size)

    def moderate(_: str, part: Regression) -> Regression:
        if ACTION not in part.terms or not assumed.moderates:
            return part
        effect = part.coefficients[part.terms.index(ACTION)]
        return part.plus(moderated(name), assumed.moderates * effect)

    return twin.changed(moderate)


def with_edge(twin: FittedTwin, edge: str, size: float) -> FittedTwin:
    """`size` is in the child's residual SDs for each SD of the parent, on top of the fit."""
    text, child = _ends(edge)
    order = [variable.name for variable in twin.variables]
    every = {variable.name: variable.changes for variable in twin.variables}
    with place(f'"{edge}"'):
        variable_of(twin, child)
        parent = read_parent(text, child, twin.layout, every)
        require_paced(parent, child, twin.layout, every)
        for kind, name in parent:
            if not kind and name in order and order.index(name) >= order.index(child):
                raise JitwinError(f"'{name}' is not drawn before '{child}'. Use \"last {name}\".")
        signals = {"day": [DAY], "load": [LOAD]} | {name: [name] for name in twin.codings}
        if not (names := term_names(parent, signals)):
            raise JitwinError("its parent never varies, or is the slot.")
    lookbacks = dict(twin.lookbacks)
    for name, kinds in lookbacks_of([parent]).items():
        lookbacks[name] = tuple(dict.fromkeys([*lookbacks.get(name, ()), *kinds]))
    twin = of_node(twin, child, lambda part: part.plus(names[0], size * part.unit))
    return twin.replace(lookbacks=tuple(lookbacks.items()))


def without_edge(twin: FittedTwin, edge: str) -> FittedTwin:
    """Every term of the child that reads the parent, at any lag, becomes 0 for everyone."""
    parent, child = _ends(edge)
    known = tuple(twin.codings)

    def kept(names: Iterable[str]) -> np.ndarray:
        return np.array([all(f.name != parent for f in sources(name, known)) for name in names])

    with place(f'"{edge}"'):
        parts = variable_of(twin, child).parts
        if all(kept(part.terms).all() for part in parts.values()):
            raise JitwinError(f"'{parent}' is not a parent of '{child}'.")
    for name, part in parts.items():
        twin = people_scaled(twin, name, 1.0 * kept(part.varying))
    return of_node(
        twin,
        child,
        lambda part: part.scaled(
            np.pad(
                kept(part.terms), (0, len(part.coefficients) - len(part.terms)), constant_values=1
            )
        ),
    )


def people_scaled(twin: FittedTwin, name: str, factors: np.ndarray) -> FittedTwin:
    """With each of one regression's differences between people multiplied."""
    twin = twin.changed(lambda key, part: part.scaled(person_sd=factors) if key == name else part)
    return twin.replace(cast=twin.cast and twin.cast.scaled(name, factors))


def _ends(edge: str) -> tuple[str, str]:
    parent, arrow, child = map(str.strip, edge.partition("->"))
    if not (parent and arrow and child) or TIMES in child:
        raise JitwinError(f'write an edge as "parent -> child", not "{edge}".')
    return parent, child
