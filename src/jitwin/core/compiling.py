"""The one way into compiled code."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jitwin.core.arrays import Array, Values

# On a CPU, XLA drops barriers before it fuses formulas, unless this pass is off.
_OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}


def compiled(function: Callable[..., Any], static: tuple[int, ...]) -> Callable[..., Any]:
    """The function in float64, with NumPy results. That setting holds for one thread alone."""
    program = jax.jit(function, static_argnums=static, compiler_options=_OPTIONS)

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, program(*arguments))

    return run


def where_due(due: Array, work: Callable[[Any], Values], inputs: Any, otherwise: Values) -> Values:
    """`work(inputs)` for a participant who is `due`.

    Mapped over people, it visits them one by one. So the others cost nothing, each loop stops in
    its own time, and large temporary arrays exist for one person at a time.
    """

    def one(due: Array, inputs: Any, otherwise: Values) -> Values:
        return jax.lax.cond(due, lambda: work(inputs), lambda: otherwise)

    return jax.custom_batching.sequential_vmap(one)(due, inputs, otherwise)
