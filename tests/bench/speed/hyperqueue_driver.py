"""Runs HyperQueue with its journal on, for hyperqueue.rs.

Usage, in namespaces of its own: hyperqueue_driver.py SLOTS HQ. Each line of its input is a JSON
list of `hq`'s arguments, which it answers with the seconds that the command took.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, Popen


def start(slots: str, hq: str) -> None:
    os.environ["HQ_SERVER_DIR"] = str(Path("server").absolute())
    server = Popen([hq, "server", "start", "--journal=journal"], stdout=DEVNULL, stderr=DEVNULL)
    while subprocess.run([hq, "server", "info"], capture_output=True, check=False).returncode:
        if server.poll() is not None:
            sys.exit("`hq server start` has failed")
        time.sleep(0.1)
    Popen([hq, "worker", "start", f"--cpus={slots}"], stdout=DEVNULL, stderr=DEVNULL)
    subprocess.run([hq, "worker", "wait", "1"], capture_output=True, check=True, timeout=60)


def main() -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    socket.sethostname("localhost")
    slots, hq = sys.argv[1:]
    start(slots, hq)
    for line in sys.stdin:
        command = [hq, *json.loads(line)]
        began = time.perf_counter()
        subprocess.run(command, capture_output=True, check=True)
        print(time.perf_counter() - began, flush=True)


if __name__ == "__main__":
    main()
