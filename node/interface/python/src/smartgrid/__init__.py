"""Use a SmartGRID community from Python: `Client` for commands, and `Executor` for functions.

The package drives the `smartgrid` program that comes with it, so it finds its node, reads options
and sends files just as the command line does.
"""

from importlib.util import find_spec

from .client import Client
from .errors import BadInput, Error, JobFailed, TaskFailed, Timeout, Unreachable, UntrustedResult
from .job import Job, Results
from .pool.executor import Executor
from .pool.trusting import trust

__all__ = [
    "BadInput",
    "Client",
    "Error",
    "Executor",
    "Job",
    "JobFailed",
    "Results",
    "TaskFailed",
    "Timeout",
    "Unreachable",
    "UntrustedResult",
    "trust",
]

if find_spec("joblib"):
    from .joblib_backend import register

    register()
