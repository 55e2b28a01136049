"""An exported policy: all that a service needs, and nothing of any participant."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jitwin.core.contracts import Layout
from jitwin.core.decider import Decider
from jitwin.core.errors import JitwinError, place
from jitwin.core.expressions import Expression
from jitwin.core.stored import read_stored
from jitwin.core.users_code import module_of
from jitwin.service import codec
from jitwin.twins.intake import Intake

DESCRIPTION, ARRAYS, OWN_CODE = "policy.json", "arrays.safetensors", "own_policy.py"
_KIND, _FORMAT = "jitwin exported policy", 1


@dataclass(frozen=True)
class Bundle:
    title: str
    name: str
    description: str
    decider: Decider
    intake: Intake
    goal: Expression
    participants: int
    days: int
    reads: tuple[str, ...]
    """The context without which the fallback decides."""
    outcome_sizes: dict[str, tuple[int, ...]]
    has_context_after: bool
    band: dict[str, np.ndarray]
    """What the twin predicts, by day."""
    review: bool
    show_effects: bool
    wait_days: int
    requests_per_minute: int
    written_out: str
    """The policy's table, for a study of the trial's log. It is TOML, and may be empty."""

    @property
    def layout(self) -> Layout:
        return self.intake.layout

    def files(self, own_code: bytes | None = None) -> dict[str, bytes]:
        arrays: dict[str, np.ndarray] = {}
        fields = codec.encode(vars(self), arrays)
        files = {ARRAYS: safetensors.numpy.save(arrays)} | (
            {OWN_CODE: own_code} if own_code else {}
        )
        content = {"files": {name: _digest(own) for name, own in files.items()}, "fields": fields}
        stored = {"kind": _KIND, "format": _FORMAT, "policy": content}
        return files | {DESCRIPTION: json.dumps(stored, indent=1).encode()}


def load(folder: Path) -> tuple[Bundle, str]:
    """With a digest of it all."""
    path, maker = folder / DESCRIPTION, "a policy that `jitwin export` wrote"
    stored = read_stored(path, _KIND, _FORMAT, "policy", dict[str, Any], maker)
    try:
        files = {
            name: (folder / name).read_bytes() for name in {ARRAYS, OWN_CODE} & {*stored["files"]}
        }
        for name, content in files.items():
            if _digest(content) != stored["files"][name]:
                raise JitwinError(f"{folder / name} has changed since it was exported.")
        own = OWN_CODE in files and module_of((folder / OWN_CODE).resolve(), files[OWN_CODE])
        with place(str(path)):
            fields = codec.decode(stored["fields"], safetensors.numpy.load(files[ARRAYS]), own)
        return Bundle(**fields), _digest(json.dumps(stored).encode())
    except OSError as error:
        raise JitwinError(f"cannot read {error.filename}: {error.strerror}.") from None
    except (LookupError, TypeError, ValueError, ImportError, safetensors.SafetensorError) as error:
        raise JitwinError(f"{path} is damaged: {error!r}.") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
