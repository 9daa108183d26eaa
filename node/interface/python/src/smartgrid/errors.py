"""The command line's errors, as exceptions."""

from collections.abc import Callable
from typing import Any


class Error(Exception):
    """A cause, and perhaps a hint at what would help."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.hint = message, hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class BadInput(Error, ValueError):
    """A bad option or file, no such job, or no permission."""


class Unreachable(Error, ConnectionError):
    """The node, or the job's home, cannot be reached."""


class Timeout(Error, TimeoutError):
    """The job has not ended in time, and goes on."""


class JobFailed(Error):
    """The job has failed, or was cancelled."""


class TaskFailed(Error):
    """A call has given neither a result nor an exception that can come home."""


class UntrustedResult(Error):
    """A result would run code here, and comes from a site that is not trusted with that."""

    #: Gives the result after all, once it is trusted.
    load: Callable[[], Any]
