"""How long does a study take, cold and warm, and how does that grow? Run it on an idle machine.

Usage: python benchmarks/speed.py STUDY
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import tomli_w

from jitwin.core.engine import run_trial, twin_for
from jitwin.core.workers import Workers
from jitwin.study.deciders import listed, ready
from jitwin.study.file import StudySource, read_study
from jitwin.study.inputs import Study
from measure import measure
from worlds import ROLES, World


def microseconds_per_decision(twin, decider, plan, trials: int) -> float:
    twin = twin_for(twin, plan.seed, 0)
    run_trial(twin, decider, plan, 0)  # Compiles.
    start = time.perf_counter()
    for replicate in range(trials):
        run_trial(twin, decider, plan, replicate)
    decisions = trials * plan.participants * plan.days * twin.layout.slots
    return 1e6 * (time.perf_counter() - start) / decisions


def loop(source: StudySource, trials: int = 100) -> None:
    study = Study(read_study(source), None, Workers(1))
    for name, decider in zip(study.settings.policies, ready(study, listed(study)), strict=True):
        job = partial(
            microseconds_per_decision, study.variants[0].twin, decider, study.plan, trials
        )
        print(f"  {name:20}{next(study.workers.map(name, [job])):9.2f} µs a decision", flush=True)


def main(path: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = partial(measure, cache=f"{folder}/cache")
        command = ["-m", "jitwin", "run", path, "--out", f"{folder}/out"]
        print("run, cold                ", run(*command), flush=True)
        print("run, warm                ", run(*command), flush=True)
        call = f"import jitwin; jitwin.run({path!r}, out={folder + '/out'!r})"
        print("run, warm, from Python   ", run("-c", call), flush=True)
        for change in ("trial.replicates=2000", "trial.participants=400"):
            print(f"{change:25}", run(*command, "--set", change), flush=True)
        for people in (37, 370, 3700):
            World("zero_heavy", people, 42, 5).trial(0).write_parquet(f"{folder}/t.parquet")
            study = Path(folder, "study.toml")
            study.write_text(tomli_w.dumps({"data": ROLES | {"path": "t.parquet"}}))
            fit = run("-m", "jitwin", "fit", study, "--out", f"{folder}/{people}")
            print(f"fit, {210 * people:7,} rows        ", fit, flush=True)
    print("The trial loop, on one core")
    loop(path)


if __name__ == "__main__":
    main(sys.argv[1])
