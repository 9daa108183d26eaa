"""The back end for `joblib.parallel_config(backend="smartgrid")`."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib import register_parallel_backend
from joblib._parallel_backends import AutoBatchingMixin, ParallelBackendBase, SequentialBackend

from .pool.executor import Executor


class Backend(AutoBatchingMixin, ParallelBackendBase):
    """Its keywords are the `Executor`'s."""

    default_n_jobs = -1
    supports_retrieve_callback = True
    # In seconds. A task has to start Python, and import what its calls need.
    MIN_IDEAL_BATCH_DURATION, MAX_IDEAL_BATCH_DURATION = 10, 60

    def __init__(self, nesting_level: int | None = None, **options: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self._options = options
        self._executor: Executor | None = None

    def _pool(self) -> Executor:
        self._executor = self._executor or Executor(**self._options)
        return self._executor

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 has no meaning")
        # With one, joblib would run the calls in this process.
        return n_jobs if n_jobs and n_jobs > 0 else max(2, self._pool().slots())

    def get_nested_backend(self) -> tuple[Any, None]:
        return SequentialBackend(nesting_level=(self.nesting_level or 0) + 1), None

    def submit(self, func: Callable[[], Any], callback: Any = None) -> "Future[Any]":
        future = self._pool().submit(func)
        if callback is not None:
            future.add_done_callback(callback)
        return future

    apply_async = submit  # Its name before joblib 1.5.

    def retrieve_result_callback(self, future: "Future[Any]") -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if self._executor is not None:
            self._executor.terminate()
        self._executor = None

    def terminate(self) -> None:
        self.abort_everything()
        self.reset_batch_stats()


def register() -> None:
    register_parallel_backend("smartgrid", Backend)
