import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent import futures

import cloudpickle
import numpy
import pytest

import smartgrid
from conftest import eventually

# As in a notebook, whose functions are in no module.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def pool():
    pool = smartgrid.Executor()
    yield pool
    pool.terminate()


def gated(board, name):
    (board / name).touch()
    while not (board / "gate").exists():
        time.sleep(0.02)
    return name


def test_a_call_finds_our_python_our_packages_and_our_modules(pool, work, monkeypatch, capsys):
    (work / "helpers").mkdir()
    (work / "helpers/model.py").write_text("def scale(x):\n    import late\n    return x * late.BY")
    (work / "late.py").write_text("BY = 3")
    (work / "private.py").write_text("")
    monkeypatch.syspath_prepend(work)
    from helpers.model import scale

    offset = 1
    found = pool.submit(lambda: (sys.version_info[:2], numpy.__version__, sys.prefix, os.listdir()))
    assert pool.submit(lambda x, *, y: print("hi") or scale(x) + y + offset, 2, y=10).result() == 17
    *versions, prefix, files = found.result()
    assert versions == [sys.version_info[:2], numpy.__version__] and prefix != sys.prefix
    assert "private.py" not in files
    assert capsys.readouterr().out == "hi\n"


def test_futures_wait_call_back_time_out_and_are_cancelled(pool, board, home):
    running = [pool.submit(gated, board, name) for name in "ab"]
    eventually(lambda: all(it.running() for it in running))
    queued, kept, called = pool.submit(gated, board, "c"), pool.submit(gated, board, "d"), []
    kept.add_done_callback(called.append)
    eventually(lambda: len(home.open_jobs()) == 4)
    assert queued.cancel() and not running[0].cancel()
    assert futures.wait([queued, kept], timeout=0.2).done == {queued}
    with pytest.raises(futures.TimeoutError):
        kept.result(0.01)
    (board / "gate").touch()
    assert {it.result() for it in futures.as_completed([*running, kept])} == set("abd")
    pool.shutdown()
    assert called == [kept] and not (board / "c").exists()
    with pytest.raises(RuntimeError):
        pool.submit(print)


def test_a_map_that_times_out_leaves_nothing_running(pool, board, home):
    with pytest.raises(futures.TimeoutError):
        list(pool.map(gated, itertools.repeat(board), "abcdefgh", timeout=1))
    eventually(lambda: not home.open_jobs())


def test_short_calls_share_tasks_and_long_ones_do_not(pool):
    tasks = list(pool.map(lambda n: (n * n, os.environ["SMARTGRID_JOB"]), range(10_000)))
    assert [square for square, _ in tasks] == [n * n for n in range(10_000)]
    assert len({job for _, job in tasks}) < 20
    slow = pool.map(lambda _: time.sleep(2.1) or os.environ["SMARTGRID_JOB"], range(4))
    assert len(set(slow)) == 4
    assert list(pool.map(abs, [])) == []
    assert list(itertools.islice(pool.map(abs, itertools.count(), buffersize=4), 7)) == [*range(7)]


def test_a_large_argument_travels_once_and_each_call_has_its_own(pool, home):
    def stored():
        return sum(it.stat().st_size for it in (home.far.dir / "files").rglob("*") if it.is_file())

    def change(values, blob, n):
        values[0] += n
        return int(values[0]) + len(blob)

    pool.submit(abs, 0).result()
    before, values, blob = stored(), numpy.arange(500_000), os.urandom(4_000_000)
    calls = [pool.submit(change, values, blob, n) for n in range(4)]
    mapped = pool.map(change, itertools.repeat(values), itertools.repeat(blob), range(4, 40))
    assert [*(it.result() for it in calls), *mapped] == [len(blob) + n for n in range(40)]
    assert 8_000_000 <= stored() - before < 9_000_000


class Odd(ValueError):
    def __init__(self, code, lock):
        super().__init__(f"code {code}")
        self.code, self.lock = code, lock


def test_an_exception_comes_back_as_itself_with_its_traceback(pool):
    def fail():
        raise Odd(7, threading.Lock())

    error = pool.submit(fail).exception()
    assert (type(error), str(error), error.code) == (Odd, "code 7", 7)
    assert "in fail" in str(error.__cause__)
    error = pool.submit(open, "absent").exception()
    assert (type(error), error.errno, error.filename) == (FileNotFoundError, 2, "absent")


def test_what_cannot_travel_or_is_killed_gives_a_clear_error(pool):
    with pytest.raises(smartgrid.TaskFailed, match="result cannot be pickled.*lock"):
        pool.submit(lambda: threading.Lock()).result()
    with pytest.raises(TypeError, match="pickle"):
        pool.submit(print, threading.Lock()).result()
    results = pool.map(lambda n: n == 2 and os.kill(os.getpid(), signal.SIGSEGV) or n, range(8))
    assert [next(results), next(results)] == [0, 1]
    with pytest.raises(smartgrid.TaskFailed, match="at site far.*signal 11"):
        next(results)
    with (
        smartgrid.Executor(memory="50M") as small,
        pytest.raises(smartgrid.TaskFailed, match="memory"),
    ):
        small.submit(lambda: [b"x" * 10**8, time.sleep(60)][1]).result()
    with pytest.raises(smartgrid.BadInput, match="memory"):
        smartgrid.Executor(memory="lots")


def test_no_future_is_lost_to_a_restart_of_the_node(pool, board, home):
    before = pool.submit(gated, board, "a")
    eventually(before.running)
    home.kill()
    during = pool.submit(gated, board, "b")
    (board / "gate").touch()
    assert not futures.wait([before, during], timeout=2).done
    home.start()
    assert (before.result(), during.result()) == ("a", "b")


@pytest.mark.parametrize(
    "wait", ["with pool: pass", "calls[0].result()", "concurrent.futures.wait(calls)", "pass"]
)
def test_ctrl_c_cancels(home, wait):
    script = f"""import concurrent.futures, signal, smartgrid, time
signal.signal(signal.SIGINT, signal.default_int_handler)
pool = smartgrid.Executor()
calls = [pool.submit(time.sleep, 600) for _ in range(4)]
{wait}"""
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True) as program:
        eventually(lambda: [job["state"] for job in home.open_jobs()].count("running") >= 2)
        os.killpg(program.pid, signal.SIGINT)
    assert not home.open_jobs()


def test_scikit_learn_searches_a_grid_through_joblib(home):
    import joblib
    from sklearn.datasets import load_digits
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    def scores():
        search = GridSearchCV(SVC(), {"C": [0.1, 10]}, cv=2).fit(*load_digits(return_X_y=True))
        return search.cv_results_["mean_test_score"].tolist()

    before = len(home.json("jobs", "--all"))
    with joblib.parallel_config(backend="smartgrid", cores=1):
        found = scores()
    assert len(home.json("jobs", "--all")) == before + 4
    assert found == scores()


def test_an_optuna_study_runs_its_trials_here(pool):
    import optuna

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=1))
    trials = [study.ask() for _ in range(8)]
    running = {pool.submit(lambda x: x**2, it.suggest_float("x", -5, 5)): it for it in trials}
    for done in futures.as_completed(running):
        study.tell(running[done], done.result())
    assert study.best_value == min(it.params["x"] ** 2 for it in study.trials)
