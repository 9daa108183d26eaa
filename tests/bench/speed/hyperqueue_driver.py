"""Runs HyperQueue at its fastest, with no journal and no output files, for hyperqueue.rs.

Usage, in namespaces of its own: hyperqueue_driver.py SLOTS [HQ]. It answers each line of its
input with one line: `build`, `memory`, or a number of tasks, for which it gives the seconds.
"""

import os
import socket
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

SERVER = Path("server").absolute()


class Binary:
    """The `hq` command, timed from its start to its exit."""

    def __init__(self, slots: int, hq: str) -> None:
        self.hq = hq
        os.environ["HQ_SERVER_DIR"] = str(SERVER)
        self.processes = [Popen([hq, "server", "start"], stdout=DEVNULL, stderr=DEVNULL)]
        while subprocess.run([hq, "server", "info"], capture_output=True, check=False).returncode:
            if self.processes[0].poll() is not None:
                sys.exit("`hq server start` has failed")
            time.sleep(0.1)
        worker = [hq, "worker", "start", f"--cpus={slots}"]
        self.processes.append(Popen(worker, stdout=DEVNULL, stderr=DEVNULL))
        subprocess.run([hq, "worker", "wait", "1"], capture_output=True, check=True, timeout=60)

    def build(self) -> str:
        printed = subprocess.check_output([self.hq, "--version"], text=True)
        return f"{printed.split()[-1]}, its own binary"

    def run(self, tasks: int) -> float:
        array = [f"--array=1-{tasks}"] if tasks > 1 else []
        submit = [self.hq, "submit", "--wait", "--stdout=none", "--stderr=none", *array]
        began = time.perf_counter()
        subprocess.run([*submit, "/bin/true"], capture_output=True, check=True)
        return time.perf_counter() - began


class Glimpse(Exception):
    """Carries a job's state out of the client's own wait, which looks only once a second."""


class Wheel:
    """The PyPI build. It has no command, so it is timed in a client that is connected already."""

    CLUSTER = """
import signal, sys
from hyperqueue.cluster import LocalCluster, WorkerConfig
cluster = LocalCluster(sys.argv[1], WorkerConfig(cores=int(sys.argv[2])))
print("ready", flush=True)
signal.pause()"""

    def __init__(self, slots: int) -> None:
        import hyperqueue

        cluster = Popen([sys.executable, "-c", self.CLUSTER, SERVER, str(slots)], stdout=PIPE)
        if b"ready\n" not in (cluster.stdout or []):
            sys.exit("HyperQueue has not started")
        self.processes = [cluster]
        self.client, self.new_job = hyperqueue.Client(SERVER), hyperqueue.Job

    def build(self) -> str:
        return f"{version('hyperqueue')}, its PyPI build"

    def state(self, job: int) -> Any:
        def leave(states: dict[int, Any]) -> None:
            raise Glimpse(states[job])

        try:
            self.client.connection.wait_for_jobs([job], leave)
        except Glimpse as glimpse:
            return glimpse.args[0]

    def run(self, tasks: int) -> float:
        job = self.new_job()
        for _ in range(tasks):
            job.program(["/bin/true"], stdout=None, stderr=None)
        began = time.perf_counter()
        submitted = self.client.submit(job).id
        while not (state := self.state(submitted))["completed"]:
            time.sleep(0.02 if tasks > 1 else 0.0005)
        if state["finished"] != tasks:
            sys.exit(f"HyperQueue's tasks have failed: {state}")
        return time.perf_counter() - began


def megabytes(process: Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def main() -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    socket.sethostname("localhost")
    slots = int(sys.argv[1])
    peer = Binary(slots, sys.argv[2]) if sys.argv[2:] else Wheel(slots)
    for line in sys.stdin:
        match line.strip():
            case "build":
                print(peer.build(), flush=True)
            case "memory":
                print(sum(map(megabytes, peer.processes)), flush=True)
            case tasks:
                print(peer.run(int(tasks)), flush=True)


if __name__ == "__main__":
    main()
