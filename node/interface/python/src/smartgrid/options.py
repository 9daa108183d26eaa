"""Keywords, as options of the command line."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


def _text(value: Any) -> str:
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def items_of(value: Any) -> list[Any]:
    """The values of an option that can be repeated."""
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return list(value) if is_many else [value]


def _flags(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if name == "flags":
        return list(value)
    if name == "replicate" and value is False:
        return ["--no-replicate"]
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, Mapping):
        pairs = ((key, item) for key, items in value.items() for item in items_of(items))
        return [f"{flag}={key}={_text(item)}" for key, item in pairs]
    if name == "array" and isinstance(value, range) and value and value.step > 0:
        return [f"{flag}={value[0]}-{value[-1]}:{value.step}"]
    if name == "array":
        return [f"{flag}={','.join(map(_text, items_of(value)))}"]
    return [f"{flag}={_text(item)}" for item in items_of(value)]


@contextmanager
def arguments(options: Mapping[str, Any]) -> Iterator[list[str]]:
    """A sweep's values go by way of files, so they can be many, and hold any text."""
    sweep = options.get("for_each")
    if not isinstance(sweep, Mapping):
        yield [flag for name, value in options.items() for flag in _flags(name, value)]
        return
    with TemporaryDirectory(prefix="smartgrid-") as directory:
        files = {name: Path(directory, str(number)) for number, name in enumerate(sweep)}
        for name, file in files.items():
            file.write_text(json.dumps([_text(value) for value in items_of(sweep[name])]))
        lists = [f"{name}=@{file}" for name, file in files.items()]
        with arguments({**options, "for_each": lists}) as flags:
            yield flags
