"""Loads a user's own class or object, and says where in it something went wrong."""

import functools
import hashlib
import inspect
import sys
import sysconfig
import traceback
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import cloudpickle
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from jitwin.core.errors import JitwinError, suggest
from jitwin.core.tree import Tree

_LIBRARIES = (str(Path(__file__).parents[1]), *map(sysconfig.get_path, ["stdlib", "purelib"]))
_SEALED: dict[bytes, type] = {}


class Given:
    """A class or an object, with its name in the study."""

    def __init__(self, thing: Any, label: str = "", code: bytes = b"") -> None:
        self.thing, self.kind = thing, thing if isinstance(thing, type) else type(thing)
        self._label, self.code = label or f"<{self.kind.__name__}, given in Python>", code

    def __str__(self) -> str:
        return self._label

    def identity(self) -> str:
        """It changes with the code."""
        return f"{self} {hashlib.sha256(self.code or pickled(self.thing)).hexdigest()[:16]}"

    def made(self, keys: Mapping[str, Any]) -> Any:
        """An object, with the study's `keys` as its settings."""
        known = inspect.signature(self.kind).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
        for key in [] if takes_any else keys:
            if key not in known:
                raise JitwinError(f"unknown key '{key}'. {suggest(key, known)}")
        is_object, is_tree = self.thing is not self.kind, issubclass(self.kind, Tree)
        if is_object and not is_tree:
            if keys:
                raise JitwinError(f"to set '{min(keys)}', pass the class in place of an object.")
            return self.thing
        settings = (vars(self.thing) if is_object else {}) | {k: _frozen(keys[k]) for k in keys}
        try:
            return (_sealed(self.kind) if is_tree else self.kind)(**settings)
        except Exception as error:
            raise JitwinError(f"cannot make {self}: {blamed(error)}") from None


def is_users(use: Any) -> bool:
    return isinstance(use, Given) or (isinstance(use, str) and ".py" in use)


def _given(use: Any, info: ValidationInfo) -> Given:
    if isinstance(use, Given):
        return use
    file, colon, name = use.rpartition(":")
    if not colon or not name.isidentifier():
        raise ValueError(f'name the class too, as in "{use.partition(".py")[0]}.py:Name".')
    path = (info.context or Path()) / Path(file).expanduser()
    try:
        code = path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}.") from None
    names = vars(module_of(path.resolve(), code))
    if name not in names:
        raise ValueError(f"{file} has no '{name}'. {suggest(name, names)}")
    return Given(names[name], use, code)


Use = Annotated[Any, PlainValidator(_given), PlainSerializer(Given.identity)]


@functools.cache
def module_of(path: Path, code: bytes) -> types.ModuleType:
    """Its classes travel to the workers whole, so they need no copy of the file."""
    module = types.ModuleType(f"jitwin_own_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    try:
        exec(compile(code, path, "exec"), vars(module))
    except Exception as error:
        raise ValueError(f"cannot load {path.name}: {blamed(error)}") from None
    cloudpickle.register_pickle_by_value(module)
    return module


def pickled(thing: Any) -> bytes:
    try:
        return cloudpickle.dumps(thing)
    except Exception as error:
        raise JitwinError(f"it cannot be sent to a worker process: {error}.") from None


def blamed(error: BaseException) -> str:
    """The error, with the last line of the user's own that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not f.filename.startswith((*_LIBRARIES, "<string>", "<frozen"))]
    where = f" at line {own[-1].lineno}" if own else ""
    return f"{type(error).__name__}{where}: {str(error).strip().partition(chr(10))[0]}"


def _sealed(kind: type) -> type:
    """A subclass for this state of the code, and of the global values that it reads.

    Workers keep compiled programs by class, and would otherwise miss a change to those values.
    """
    digest = hashlib.sha256(pickled(kind)).digest()
    if digest not in _SEALED:
        _SEALED[digest] = type(kind)(kind.__name__, (kind,), {"__doc__": kind.__doc__})
    return _SEALED[digest]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
