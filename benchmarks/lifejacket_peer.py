"""Holds the adaptive sandwich against lifejacket's, on one synthetic trial.

lifejacket needs an older JAX, so it runs in an environment of its own.
Usage: python benchmarks/lifejacket_peer.py PYTHON_WITH_LIFEJACKET
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PEOPLE, DAYS, EVERY, SLOTS = 40, 9, 3, 2
MEAN, SD, STEEPNESS, LIMITS = np.zeros(6), np.array([1, 0.5, 0.4, 0.2, 0.4, 0.2]), 2.0, (0.1, 0.9)


def ours():
    """The trial's columns, and the plain adaptive and ordinary SEs of its two effects."""
    from inference import DOSED, Y
    from jitwin.analysis.design import AnalysisSettings
    from jitwin.analysis.effects import analyze
    from jitwin.core.decider import Decider, Routine
    from jitwin.core.engine import Plan
    from jitwin.evaluation.learning import retraced
    from jitwin.evaluation.tables import simulate_table
    from jitwin.policies.base import Briefing
    from jitwin.policies.fixed import uniform
    from jitwin.policies.thompson.settings import ThompsonSettings

    plan = Plan(PEOPLE, DAYS, Y)
    settings = ThompsonSettings(
        use="",
        features=["x"],
        baseline_prior={"mean": MEAN[:2], "sd": SD[:2]},
        effect_prior={"mean": MEAN[4:], "sd": SD[4:]},
        noise_sd=1.0,
        allocation="smooth",
        steepness=STEEPNESS,
        limits=LIMITS,
    )
    pilot = simulate_table(DOSED, Decider(policy=uniform(2)), plan, -1)
    policy = settings.build(Briefing(DOSED.layout, Y, pilot, DAYS))
    decider = Decider(policy=policy, routine=Routine(update_every=EVERY))
    table = simulate_table(DOSED, decider, plan, 0)
    analysis = AnalysisSettings(controls=["x"], moderators=["x"], numerator_probability=0.5)
    start = time.perf_counter()
    adaptive = analyze(table, analysis, learning=retraced(decider, table)).effects
    seconds = time.perf_counter() - start
    errors = [[e.se_sandwich for e in own] for own in (adaptive, analyze(table, analysis).effects)]
    return {name: table[name] for name in ("x", "action", "probability", "y")}, errors, seconds


def theirs(path):
    """The learner's parameters are the means over people of its sums."""
    import jax
    import jax.numpy as jnp
    import pandas as pd
    from lifejacket.post_deployment_analysis import analyze_dataset

    jax.config.update("jax_enable_x64", True)
    data = {name: own.reshape(PEOPLE, -1) for name, own in np.load(path).items()}
    x, a, p, y = (data[name] * 1.0 for name in ("x", "action", "probability", "y"))
    upper, (nodes, weights) = np.triu_indices(6), np.polynomial.hermite_e.hermegauss(60)

    def sums(x, a, p, y):
        f = jnp.c_[jnp.ones_like(x), x]
        phi = jnp.c_[f, p[:, None] * f, (a - p)[:, None] * f]
        return jnp.r_[(phi.T @ phi)[upper], y @ phi]

    def update(beta, x, a, p, times, y):
        return sums(x, a, p.ravel(), y) - beta

    def chance(beta, x):
        half = jnp.zeros((6, 6)).at[upper].set(PEOPLE * beta[:-6])
        covariance = jnp.linalg.inv(half + jnp.triu(half, 1).T + np.diag(SD**-2.0))
        f, mean = jnp.array([0, 0, 0, 0, 1, x]), covariance @ (PEOPLE * beta[-6:] + MEAN / SD**2)
        draws = f @ mean + jnp.sqrt(f @ covariance @ f) * nodes
        return (
            LIMITS[0]
            + np.ptp(LIMITS) * (weights @ jax.nn.sigmoid(STEEPNESS * draws)) / weights.sum()
        )

    def wcls(theta, x, action, probability, y):
        columns = jnp.c_[jnp.ones_like(x), x, action - 0.5, (action - 0.5) * x]
        weight = 0.5 / jnp.where(action == 1, probability, 1 - probability)
        return (weight.ravel() * (y.ravel() - columns @ theta)) @ columns

    def estimate(frame):
        given = [frame[name].to_numpy() for name in ("x", "action", "probability", "y")]
        zero = jnp.zeros(4)
        return -jnp.linalg.solve(jax.jacobian(wcls)(zero, *given), wcls(zero, *given))

    length, people = EVERY * SLOTS, range(PEOPLE)
    ends = range(length, DAYS * SLOTS, length)
    betas = [
        np.mean([sums(*(v[i, :end] for v in (x, a, p, y))) for i in people], 0)
        for end in [0, *ends]
    ]
    who, when = np.indices(x.shape).reshape(2, -1)
    frame = pd.DataFrame({name: own.ravel() for name, own in data.items()})
    frame = frame.assign(id=who, time=when + 1, version=when // length + 1, active=1)
    start = time.perf_counter()
    found = analyze_dataset(
        output_dir=path.parent,
        analysis_df=frame,
        action_prob_func=chance,
        action_prob_func_args={
            t + 1: {i: (jnp.array(betas[t // length]), jnp.array(x[i, t])) for i in people}
            for t in range(DAYS * SLOTS)
        },
        action_prob_func_args_beta_index=0,
        alg_update_func=update,
        alg_update_func_type="estimating",
        alg_update_func_args={
            u + 1: {
                i: tuple(
                    map(
                        jnp.array,
                        (
                            betas[u],
                            x[i, :end],
                            a[i, :end],
                            p[i, :end, None],
                            np.c_[1 : end + 1],
                            y[i, :end],
                        ),
                    )
                )
                for i in people
            }
            for u, end in enumerate(ends, 1)
        },
        alg_update_func_args_beta_index=0,
        alg_update_func_args_action_prob_index=3,
        alg_update_func_args_action_prob_times_index=4,
        alg_update_func_args_previous_betas_index=-1,
        inference_func=wcls,
        inference_func_type="estimating",
        inference_func_args_theta_index=0,
        theta_calculation_func=estimate,
        active_col_name="active",
        action_col_name="action",
        policy_num_col_name="version",
        calendar_t_col_name="time",
        subject_id_col_name="id",
        action_prob_col_name="probability",
        reward_col_name="y",
        suppress_interactive_data_checks=True,
        suppress_all_data_checks=True,
        form_adjusted_meat_adjustments_explicitly=False,
        run_diagnostics=False,
    )
    errors = [
        np.sqrt(np.diag(found[f"{kind}_sandwich_var_estimate"]))[2:].tolist()
        for kind in ("adjusted", "classical")
    ]
    print(f"lifejacket: {errors} in {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    if sys.argv[1].endswith(".npz"):
        theirs(Path(sys.argv[1]))
    else:
        columns, errors, seconds = ours()
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "trial.npz"), **columns)
            subprocess.run([sys.argv[1], __file__, path], check=True)
        print(f"jitwin:     {errors} in {seconds:.3f} s")
