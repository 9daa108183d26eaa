"""A community of real nodes on loopback, for the tests of the Python package."""

import json
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from smartgrid.program import executable


def eventually(holds, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.05)
    return found


class Node:
    def __init__(self, root, name, *flags):
        self.dir = root / name
        self.run("init", "--name", name, "--writable", root / "board", *flags)
        self.start()

    def run(self, *arguments):
        command = [executable(), "--dir", self.dir, *arguments]
        return subprocess.run(command, check=True, text=True, capture_output=True).stdout

    def json(self, *arguments):
        return json.loads(self.run("--json", *arguments))

    def start(self):
        command = [executable(), "--dir", self.dir, "start", "--lifeline"]
        with open(f"{self.dir}.log", "a") as log:
            self.daemon = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        eventually(lambda: self.daemon.poll() is not None or self.answers())

    def answers(self):
        command = [executable(), "--dir", self.dir, "sites"]
        return subprocess.run(command, check=False, capture_output=True).returncode == 0

    def kill(self):
        self.daemon.kill()
        self.daemon.communicate()

    def open_jobs(self):
        return [job for job in self.json("jobs", "--all") if not job["ended"]]


@pytest.fixture(scope="session")
def root():
    # Under root, tasks run as another user, who has to reach the board.
    root = Path(tempfile.mkdtemp(prefix="sg-python-"))
    root.chmod(0o755)
    (root / "board").mkdir()
    (root / "board").chmod(0o777)
    yield root
    shutil.rmtree(root, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def home(root):
    """It has no cores, so all runs at `far`, which shares only the board with it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(root))
        for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(root / "user"))
        patch.delenv("SMARTGRID_URL", raising=False)
        patch.setenv("SMARTGRID_DIR", str(root / "home"))
        root.chmod(0o1777)
        home = Node(root, "home", "--cores=0", "--listen=127.0.0.1:0", "--http=127.0.0.1:0")
        home.far = Node(
            root, "far", "--cores=2", "--listen=127.0.0.1:0", "--join", home.run("invite").strip()
        )
        eventually(lambda: len(home.json("sites")) == 2)
        yield home
        home.kill()
        home.far.kill()


@pytest.fixture
def board(root):
    """A directory that both the test and its tasks can write in."""
    board = Path(tempfile.mkdtemp(dir=root / "board"))
    board.chmod(0o777)
    return board


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def no_hang():
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it hangs"))
    signal.alarm(600)
    yield
    signal.alarm(0)
