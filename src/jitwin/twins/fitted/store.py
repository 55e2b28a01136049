"""A fitted twin as a JSON file, with its card."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from jitwin.core.stored import read_stored
from jitwin.twins.fitted.fitted import Fitted

_KIND, _FORMAT = "jitwin fitted twin", 1
_MAKER = "a twin that `jitwin fit` wrote"


def twin_to_json(fitted: Fitted, card: dict[str, Any] | None = None) -> str:
    twin = TypeAdapter(Fitted).dump_python(fitted, mode="json")
    stored = {"kind": _KIND, "format": _FORMAT, "card": card, "twin": twin}
    return json.dumps(stored, allow_nan=False) + "\n"


def load_twin(path: str | Path) -> Fitted:
    """Read the `twin.json` that `fit` wrote."""
    return read_stored(path, _KIND, _FORMAT, "twin", Fitted, _MAKER)


def load_card(path: str | Path) -> dict[str, Any]:
    record: Any = dict[str, Any] | None
    return read_stored(path, _KIND, _FORMAT, "card", record, _MAKER) or {}
