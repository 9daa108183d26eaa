"""The `Executor` beside `ProcessPoolExecutor` and Dask. docs/speed.md says how to run it."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import distributed

import smartgrid
from smartgrid.program import executable

CALLS, RUNS = 10_000, 3


def trivial(number: int) -> int:
    return number + 1


def work(number: int) -> int:
    """Some tenths of a second of plain Python."""
    return sum(it * it % 7 for it in range(number, number + 3_000_000))


@contextmanager
def node(directory: str, *flags: str) -> Iterator[list[str]]:
    command = [str(executable()), "--dir", directory]
    name = os.path.basename(directory)
    subprocess.run([*command, "init", "--name", name, *flags], check=True, capture_output=True)
    start = [*command, "start", "--lifeline", "--log-level=error"]
    with subprocess.Popen(start, stdin=subprocess.PIPE):
        subprocess.run([*command, "sites"], check=True, capture_output=True)
        yield command


def measure(pools: dict[str, Executor], title: str, run: Callable[[Executor], Any]) -> None:
    times: dict[str, list[float]] = {name: [] for name in pools}
    answers = []
    for _ in range(RUNS):
        for name, pool in pools.items():
            began = time.perf_counter()
            answers.append(run(pool))
            times[name].append(time.perf_counter() - began)
    assert all(answer == answers[0] for answer in answers)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    floor = medians["ProcessPoolExecutor"]
    print(
        title,
        *(f"  {name}: {it:.3g} s ({it / floor:.2f})" for name, it in medians.items()),
        sep="\n",
    )


def main() -> None:
    with ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory())
        pools: dict[str, Executor] = {
            "ProcessPoolExecutor": stack.enter_context(ProcessPoolExecutor())
        }
        pools["ProcessPoolExecutor"].submit(trivial, 0).result()
        home = stack.enter_context(node(f"{root}/home", "--cores=0", "--listen=127.0.0.1:0"))
        invite = subprocess.run([*home, "invite"], check=True, capture_output=True, text=True)
        stack.enter_context(node(f"{root}/far", "--listen=none", "--join", invite.stdout.strip()))
        for name, at in [("at home", "far"), ("at another site", "home")]:
            began, client = time.perf_counter(), smartgrid.Client(dir=f"{root}/{at}")
            pools[name] = stack.enter_context(smartgrid.Executor(client=client))
            pools[name].submit(trivial, 0).result()
            print(f"the first call {name}, with its software: {time.perf_counter() - began:.1f} s")
        connect: Any = distributed.Client
        dask = connect(threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        pools["Dask"] = stack.enter_context(dask).get_executor(pure=False)
        measure(pools, "one call", lambda pool: pool.submit(trivial, 1).result())
        measure(pools, f"{CALLS} trivial calls", lambda pool: list(pool.map(trivial, range(CALLS))))
        measure(pools, "40 calls of real work", lambda pool: list(pool.map(work, range(40))))


if __name__ == "__main__":
    main()
