"""Pickling calls. What is large goes into files that are named by their content."""

import hashlib
import io
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from .imports import Imports, imported_by

#: Bytes from which an argument, or an array anywhere in one, travels by itself.
LARGE = 64 << 10

#: The classes that calls have taken along, by the numbers under which results name them.
sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


class File:
    """Some content on disk, for as long as a call holds this."""

    def __init__(self, spool: Path, name: str, content: memoryview) -> None:
        directory = tempfile.mkdtemp(dir=spool)
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True).atexit = False
        self.path, self.size = Path(directory, name), content.nbytes
        self.path.write_bytes(content)


@dataclass(frozen=True)
class Pickled:
    data: bytes | File
    buffers: tuple[File, ...]

    def files(self) -> Iterator[File]:
        yield from (it for it in (self.data, *self.buffers) if isinstance(it, File))

    def for_worker(self) -> tuple[bytes | str, list[str]]:
        data = self.data.path.name if isinstance(self.data, File) else self.data
        return data, [it.path.name for it in self.buffers]


@dataclass(frozen=True)
class Call:
    function: Pickled
    #: By their positions and names. The large ones are apart, as other calls may share them.
    arguments: Pickled
    large: dict[int | str, Pickled] = field(default_factory=dict)

    def parts(self) -> list[Pickled]:
        return [self.function, self.arguments, *self.large.values()]


class _Pickler(cloudpickle.Pickler):
    """Notes the modules and classes that it meets."""

    def __init__(self, file: io.BytesIO, on_buffer: Callable[[pickle.PickleBuffer], bool]) -> None:
        super().__init__(file, protocol=5, buffer_callback=on_buffer)
        self.modules: set[str] = set()
        self.classes: dict[int, type] = {}

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, CodeType):
            self.modules |= imported_by(value)
        elif isinstance(value, type) and reduced is not NotImplemented:
            self.classes[id(value)] = value
        elif isinstance(value, type | FunctionType) and isinstance(value.__module__, str):
            self.modules.add(value.__module__)
        return reduced


class CallPickler:
    """For one executor. Only one thread at a time may use it."""

    def __init__(self, spool: Path) -> None:
        self._spool, self.imports = spool, Imports()
        self._files = weakref.WeakValueDictionary[str, File]()

    def _file(self, content: memoryview) -> File:
        name = f"pickle-{hashlib.sha256(content).hexdigest()[:32]}"
        file = self._files[name] = self._files.get(name) or File(self._spool, name, content)
        return file

    def pickle(self, value: Any) -> Pickled:
        stream, buffers = io.BytesIO(), []

        def is_kept_inline(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes >= LARGE:
                buffers.append(self._file(buffer.raw()))
            return not is_large

        pickler = _Pickler(stream, is_kept_inline)
        pickler.dump(value)
        pickler.dump(dict(pickler.classes))
        sent_classes.update(pickler.classes)
        self.imports.add(pickler.modules)
        is_large = stream.tell() >= LARGE
        return Pickled(
            self._file(stream.getbuffer()) if is_large else stream.getvalue(), (*buffers,)
        )

    def call(
        self,
        function: Pickled,
        arguments: dict[int | str, Any],
        seen: dict[int, tuple[Any, Pickled]],
    ) -> Call:
        """`seen` spares the calls of one `map` from pickling the same large object again."""
        large = {key: seen[id(it)][1] for key, it in arguments.items() if id(it) in seen}

        def the_rest() -> Pickled:
            return self.pickle({key: None if key in large else it for key, it in arguments.items()})

        rest = the_rest()
        if any(rest.files()):
            for key, value in arguments.items():
                if key not in large and any((alone := self.pickle(value)).files()):
                    seen[id(value)], large[key] = (value, alone), alone
            rest = the_rest()
        return Call(function, rest, large)
