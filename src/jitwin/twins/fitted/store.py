"""A fitted twin as a JSON file."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from jitwin.core.stored import read_stored
from jitwin.twins.fitted.variants import Fitted

_KIND, _FORMAT = "jitwin fitted twin", 1


def twin_to_json(fitted: Fitted) -> str:
    twin = TypeAdapter(Fitted).dump_python(fitted, mode="json")
    return json.dumps({"kind": _KIND, "format": _FORMAT, "twin": twin}, allow_nan=False) + "\n"


def load_twin(path: str | Path) -> Fitted:
    """Read the `twin.json` that `fit` wrote."""
    return read_stored(path, _KIND, _FORMAT, "twin", Fitted, "a twin that `jitwin fit` wrote")
