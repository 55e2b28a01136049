"""The demos' study files, and the synthetic trial that one of them reads."""

from importlib import resources
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from jitwin.core.errors import JitwinError, suggest
from jitwin.data.writing import write_texts

DEMOS = ("walking", "lifestyle", "glucose")


def write_demo(name: str, folder: Path) -> Path:
    """Write the demo's data and study file into `folder`, and return the study's path."""
    if name not in DEMOS:
        raise JitwinError(f"there is no demo '{name}'. {suggest(name, DEMOS)}")
    texts = {
        f"{name}.toml": resources.files(__package__).joinpath(f"{name}.toml").read_text("utf-8")
    }
    if name == "walking":
        texts["walking.csv"] = synthetic_walking_trial().write_csv()
    for file, text in texts.items():
        path = folder / file
        if path.is_file() and path.read_text("utf-8", errors="replace") != text:
            raise JitwinError(
                f"{path} has been changed, and the demo would overwrite it. Pass another --out, or "
                f"run the changed study with `jitwin run {folder / f'{name}.toml'}`."
            )
    write_texts(folder, texts)
    return folder / f"{name}.toml"


def synthetic_walking_trial(people: int = 60, days: int = 28, slots: int = 3) -> pl.DataFrame:
    """Prompts help people who are at home, and put off those who are not."""
    rng = np.random.default_rng(7)
    habit, homebody, response = rng.normal(0, [[0.4], [0.6], [0.1]], (3, people))
    energy, rows = np.zeros(people), []
    for day, slot in np.ndindex(days, slots):
        energy = 0.6 * energy + rng.normal(0, 0.3, people)
        at_home = rng.random(people) < expit(homebody + 0.6 * (slot - 1))
        available = rng.random(people) < 0.85
        prompted = available & (rng.random(people) < 0.5)
        effect = prompted * (np.where(at_home, 0.45, -0.3) + response)
        walks = rng.random(people) < expit(0.8 + habit + energy + effect - 0.4 * at_home)
        size = 5.2 + habit / 2 + energy / 2 + effect / 2 + 0.2 * (slot == 1) - 0.004 * day
        steps = walks * np.ceil(rng.lognormal(size, 0.8)).astype(int)
        rows.append(
            pl.DataFrame(
                {"id": np.arange(people) + 1, "day": day, "slot": slot, "at_home": at_home}
                | {"available": available, "prompted": prompted, "steps": steps}
            )
        )
    return pl.concat(rows).sort("id", "day", "slot")
