"""Pickling results so that the usual ones can be read without trusting their site.

The pickles of arrays, data frames and exceptions set their inner state, and a forged one can take
the reader over. So these are pickled as calls of the `BUILDERS`, which check what they are given.
"""

import io
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import cloudpickle

from . import arrays, frames


def callers_class(number: int) -> type:
    """Stands for a class that has come with the call. The caller has the function itself."""
    raise LookupError(number)


def _built_in_base(kind: type) -> type[BaseException]:
    return next(it for it in kind.__mro__ if it.__module__ == "builtins")


def exception(kind: tuple[str, str], arguments: Any, state: Any) -> BaseException:
    found: Any = sys.modules[kind[0]]
    for name in kind[1].split("."):
        found = vars(found)[name]
    return build_exception(found, arguments, state)


def build_exception(kind: type, arguments: Any, state: Any) -> BaseException:
    """It runs no code of the class's own."""
    if not issubclass(kind, BaseException) or hasattr(kind, "__del__"):
        raise TypeError(f"{kind} is not a plain exception")
    base = _built_in_base(kind)
    error = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    for name, value in state.items():
        field = getattr(kind, name, None)
        if type(field).__name__ == "member_descriptor" and not name.startswith("__"):
            object.__setattr__(error, name, value)
        elif not callable(field) and (name == "__notes__" or not name.startswith("__")):
            vars(error)[name] = value
    return error


def _parts_of(error: BaseException) -> tuple[tuple[Any, ...], dict[str, Any]]:
    reduced: Any = _built_in_base(type(error)).__reduce__(error)
    _, arguments, *state = reduced
    slots = (name for it in type(error).__mro__ for name in vars(it).get("__slots__", ()))
    in_slots = {name: getattr(error, name) for name in slots if hasattr(error, name)}
    return tuple(arguments), {**(state[0] if state else {}), **in_slots}


def time_zone(key: str) -> Any:
    from zoneinfo import ZoneInfo

    return ZoneInfo(key)


BUILDERS: dict[tuple[str, str], Callable[..., Any]] = {
    (it.__module__, it.__name__): it for it in [time_zone, *arrays.BUILDERS, *frames.BUILDERS]
}


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, classes: Mapping[type, int], is_bare: bool) -> None:
        super().__init__(file, protocol=5)
        self._classes, self._is_bare = classes, is_bare

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, type) and value in self._classes:
            return callers_class, (self._classes[value],)
        if isinstance(value, BaseException) and (reduced := self._reduce_exception(value)):
            return reduced
        if kind.__name__ == "ZoneInfo" and kind.__module__ == "zoneinfo" and value.key:
            return time_zone, (value.key,)
        return arrays.reduce(value) or frames.reduce(value) or super().reducer_override(value)

    def _reduce_exception(self, error: BaseException) -> Any:
        kind, (arguments, state) = type(error), _parts_of(error)
        if self._is_bare:
            arguments = tuple(it if _is_simple(it) else repr(it) for it in arguments)
            state = {name: it for name, it in state.items() if _is_simple(it)}
        with suppress(Exception):
            build_exception(kind, arguments, state)
            name = self._classes.get(kind, (kind.__module__, kind.__qualname__))
            return exception, (name, arguments, state)
        return None


def _is_simple(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(type(it) in (bool, bytes, float, int, str) for it in value)
    return value is None or type(value) in (bool, bytes, float, int, str)


def dumps(value: Any, classes: Mapping[type, int], is_bare: bool = False) -> bytes:
    """`classes` are those that have come with the call."""
    stream = io.BytesIO()
    _Pickler(stream, classes, is_bare).dump(value)
    return stream.getvalue()


def exception_forms(error: BaseException, classes: Mapping[type, int]) -> Iterator[bytes]:
    """Whole, and then with only its simple fields, as far as each can be pickled."""
    for is_bare in (False, True):
        with suppress(Exception):
            yield dumps(error, classes, is_bare)
