"""NumPy's arrays, scalars and types, by way of its own file format."""

import io
import sys
from collections.abc import Callable
from typing import Any


def array(saved: bytes) -> Any:
    from numpy.lib.format import read_array

    return read_array(io.BytesIO(saved), allow_pickle=False)


def scalar(saved: bytes) -> Any:
    return array(saved)[()]


def objects(items: list[Any], shape: tuple[int, ...]) -> Any:
    import numpy

    return numpy.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def masked(data: Any, mask: Any, fill_value: Any) -> Any:
    import numpy

    if not all(isinstance(it, numpy.ndarray | numpy.generic) for it in (data, mask)):
        raise TypeError("it is not an array")
    return numpy.ma.MaskedArray(numpy.asarray(data), numpy.asarray(mask), fill_value=fill_value)


def dtype_of(example: Any) -> Any:
    return example.dtype


def type_of(example: Any) -> Any:
    return example.dtype.type


BUILDERS: list[Callable[..., Any]] = [array, scalar, objects, masked, dtype_of, type_of]


def _save(values: Any) -> bytes:
    from numpy.lib.format import write_array

    stream = io.BytesIO()
    write_array(stream, values, allow_pickle=False)
    return stream.getvalue()


def _is_plain(dtype: Any) -> bool:
    return (
        dtype.kind in "biufcmMSUV"
        and not dtype.hasobject
        and not dtype.metadata
        and dtype.isbuiltin != 2
    )


def reduce(value: Any) -> Any:
    """How to pickle a value, if it is one of these."""
    if (numpy := sys.modules.get("numpy")) is None:
        return None
    if type(value) is numpy.ndarray and value.dtype.kind == "O":
        return objects, (list(value.flat), value.shape)
    if type(value) is numpy.ndarray and _is_plain(value.dtype):
        return array, (_save(value),)
    if (
        isinstance(value, numpy.generic)
        and type(value) is value.dtype.type
        and _is_plain(value.dtype)
    ):
        return scalar, (_save(numpy.asarray(value)),)
    if isinstance(value, numpy.dtype) and (
        value.kind == "O" or _is_plain(value) and not value.shape
    ):
        return dtype_of, (numpy.empty(0, value),)
    if isinstance(value, type) and value in numpy.sctypeDict.values():
        return type_of, (numpy.empty(0, value),)
    if "numpy.ma" in sys.modules and type(value) is numpy.ma.MaskedArray:
        return masked, (value.data, value.mask, value.fill_value)
    return None
