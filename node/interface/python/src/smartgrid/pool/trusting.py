"""Unpickling a result without running the code of a site that is not trusted."""

import io
import pickle
import sys
import uuid
from collections.abc import Callable
from typing import Any

from _smartgrid_worker import values

from ..errors import UntrustedResult
from .calls import sent_classes
from .imports import Imports, top_level

#: The classes that hold only data, whatever they are called with. None of them may be given
#: attributes: NumPy would take an `__array_interface__` for an address in memory.
_PLAIN = {
    f"{module}.{name}"
    for module, names in {
        "array": "array _array_reconstructor",
        "builtins": "bool bytearray bytes complex dict float frozenset int list range set slice "
        "str tuple Ellipsis NotImplemented",
        "collections": "Counter OrderedDict defaultdict deque",
        "datetime": "date datetime time timedelta timezone",
        "decimal": "Decimal",
        "fractions": "Fraction",
        "pathlib": "PosixPath PurePosixPath",
        "pathlib._local": "PosixPath PurePosixPath",
        "uuid": "UUID",
    }.items()
    for name in names.split()
}

_trusted_names: set[str] = set()
_trusted_sites: set[str] = set()


def trust(*classes: type | str, site: str | None = None) -> None:
    """Lets any site's results hold these classes, or all of a package that is named. With the id
    of a `site`, its results may hold anything, and so run any code in this process."""
    _trusted_names.update(it if isinstance(it, str) else _name_of(it) for it in classes)
    _trusted_sites.update([] if site is None else [site])


def _name_of(thing: Any) -> str:
    return f"{getattr(thing, '__module__', '')}.{getattr(thing, '__qualname__', '')}"


def _is_trusted(name: str) -> bool:
    return any(name == it or name.startswith(f"{it}.") for it in _trusted_names)


class _Inert:
    """Stands for what is refused, so that all of that can be named at once."""

    def __init__(self, *_: Any, **__: Any) -> None: ...
    def __setstate__(self, _: Any) -> None: ...
    def __setitem__(self, *_: Any) -> None: ...
    def extend(self, _: Any) -> None: ...


class _Builders:
    """The worker's functions, with the two that need the caller's knowledge."""

    def __init__(self, imports: Imports, check: Callable[[type], type]) -> None:
        self._imports, self._check = imports, check

    def find(self, module: str, name: str) -> Callable[..., Any] | None:
        if module == values.__name__ and name in ("callers_class", "exception"):
            return getattr(self, name)  # type: ignore[no-any-return]
        return values.BUILDERS.get((module, name))

    def callers_class(self, number: int) -> type:
        return self._check(sent_classes[number])

    def exception(self, kind: int | tuple[str, str], arguments: Any, state: Any) -> BaseException:
        if isinstance(kind, int):
            return values.build_exception(sent_classes[kind], arguments, state)
        self._imports.load(kind[0])
        return values.exception(kind, arguments, state)


class _Trusting(pickle.Unpickler):
    builders: _Builders

    def find_class(self, module: str, name: str) -> Any:
        return self.builders.find(module, name) or super().find_class(module, name)


class _OnlyBuiltIn(pickle.Unpickler):
    """For the results that name no class at all, as it is much quicker than `_Wary`."""

    def find_class(self, module: str, name: str) -> Any:
        raise LookupError


class _Wary(pickle._Unpickler):
    """The unpickler in Python, as the one in C cannot be kept from changing a class."""

    def __init__(self, data: bytes, imports: Imports) -> None:
        super().__init__(io.BytesIO(data))
        self.refused: dict[str, None] = {}
        self._builders = _Builders(imports, lambda it: self._check(_name_of(it), it))
        self._may_have_state: list[Any] = [_Inert, uuid.UUID]

    def _check(self, name: str, found: Any) -> Any:
        if found is None or not (name in _PLAIN or _is_trusted(name)):
            self.refused[name] = None
            return _Inert
        if name not in _PLAIN:
            self._may_have_state.append(found)
        return found

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}"
        if builder := self._builders.find(module, name):
            return builder
        if "__" in name or not (full in _PLAIN or _is_trusted(full)):
            return self._check(full, None)
        found = super().find_class(module, name)
        # A trusted package's names include all that it has imported.
        return self._check(full if full in _PLAIN else _name_of(found), found)

    def _load_build(self) -> None:
        target = type(self.stack[-2])  # type: ignore[attr-defined]
        if any(target is it for it in self._may_have_state):
            pickle._Unpickler.load_build(self)  # type: ignore[attr-defined]
        else:
            self.refused[_name_of(target)] = None
            self.stack.pop()  # type: ignore[attr-defined]

    def _check_change(self, target: Any) -> None:
        """What a builder has checked must stay as it is."""
        kind = type(target)
        if _name_of(kind) not in _PLAIN and not any(kind is it for it in self._may_have_state):
            raise pickle.UnpicklingError(f"it changes a {_name_of(kind)}")

    def _load_setitem(self) -> None:
        self._check_change(self.stack[-3])  # type: ignore[attr-defined]
        pickle._Unpickler.load_setitem(self)  # type: ignore[attr-defined]

    def _load_setitems(self) -> None:
        self._check_change(self.metastack[-1][-1])  # type: ignore[attr-defined]
        pickle._Unpickler.load_setitems(self)  # type: ignore[attr-defined]

    dispatch = {  # noqa: RUF012
        **pickle._Unpickler.dispatch,
        pickle.BUILD[0]: _load_build,  # type: ignore[dict-item]
        pickle.SETITEM[0]: _load_setitem,  # type: ignore[dict-item]
        pickle.SETITEMS[0]: _load_setitems,  # type: ignore[dict-item]
    }


def loads(data: bytes, site: dict[str, Any], imports: Imports) -> Any:
    """Unpickles what a site has made, which has a `name`, an `id`, and may be `own`."""
    if site["own"] or site["id"] in _trusted_sites:
        trusting = _Trusting(io.BytesIO(data))
        trusting.builders = _Builders(imports, lambda it: it)
        return trusting.load()
    try:
        return _OnlyBuiltIn(io.BytesIO(data)).load()
    except LookupError:
        wary = _Wary(data, imports)
    try:
        value = wary.load()
    except Exception:
        if not wary.refused:
            raise
    if not wary.refused:
        return value
    refusal = _refusal(list(wary.refused)[:20], site)
    refusal.load = lambda: loads(data, site, imports)
    raise refusal


def _refusal(names: list[str], site: dict[str, Any]) -> UntrustedResult:
    listed = ", ".join(map(ascii, names))
    lines = [f"smartgrid.trust(site={site['id']!r})"]
    # These have classes that start programs, and functions that make code.
    if not {*map(top_level, names)} & {*sys.stdlib_module_names, "cloudpickle"}:
        lines.insert(0, f"smartgrid.trust({listed})")
    return UntrustedResult(
        f"a result from site {site['name']} holds {listed}, which could run code on this machine",
        "if you expect that, add one of these lines:\n    " + "\n    ".join(lines),
    )
