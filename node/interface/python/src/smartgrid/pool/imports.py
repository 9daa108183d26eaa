"""Finding the modules that a call needs, and those among them that are the user's own files."""

import ast
import dis
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType


@cache
def imported_by(code: CodeType) -> frozenset[str]:
    """The modules that a function imports as it runs."""
    names = {it.argval for it in dis.get_instructions(code) if it.opname == "IMPORT_NAME"}
    return frozenset(name for name in names if name)


def top_level(module: str) -> str:
    return module.partition(".")[0]


@cache
def _installed() -> list[Path]:
    paths = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return [Path(path).resolve() for path in paths]


def _own_files(name: str) -> list[Path]:
    """A top-level module's file, or its package's directories, unless it is installed."""
    try:
        spec = None if name == "__main__" else importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    paths = [Path(place).absolute() for place in places]
    return [
        it
        for it in paths
        if it.exists() and not any(map(it.resolve().is_relative_to, _installed()))
    ]


def _imports_in(path: Path) -> Iterator[str]:
    for file in [path] if path.suffix == ".py" else path.rglob("*.py"):
        try:
            tree = ast.parse(file.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0 and node.module:
                yield node.module


class Imports:
    """All that an executor's calls have needed so far."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        #: The user's own modules and packages, which no environment holds.
        self.own: dict[str, list[Path]] = {}

    def add(self, modules: Iterable[str]) -> None:
        pending = set(modules) - self.names
        while pending:
            self.names.add(name := pending.pop())
            if (top := top_level(name)) not in self.own:
                self.own[top] = _own_files(top)
                pending |= {it for path in self.own[top] for it in _imports_in(path)} - self.names

    def load(self, module: str) -> None:
        """Imports what the calls have named of a module's package, unless it is here already."""
        for name in list(self.names):
            if module not in sys.modules and top_level(name) == top_level(module):
                importlib.import_module(name)
