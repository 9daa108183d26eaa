"""What runs an `Executor`'s calls at a site. It travels with them, and needs only cloudpickle.

A task writes a record for each call as that ends, so a crash shows which call caused it.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum

#: The task's output.
RESULTS = "smartgrid-results"

_HEAD = struct.Struct("<BQ")


class Record(IntEnum):
    VALUE = 0
    #: Further records: the traceback, and then the exception's forms.
    EXCEPTION = 1
    #: Why there is neither of those, as text.
    PROBLEM = 2
    #: What share of the task's time for calls they have taken, as text.
    END = 3


def record(kind: Record, payload: bytes) -> bytes:
    return _HEAD.pack(kind, len(payload)) + payload


def read_records(data: bytes) -> Iterator[tuple[Record, bytes]]:
    """All that are whole."""
    at = 0
    while at + _HEAD.size <= len(data):
        kind, length = _HEAD.unpack_from(data, at)
        at += _HEAD.size + length
        if at <= len(data):
            yield Record(kind), data[at - length : at]
