"""What a site that is not trusted can send as a result, and what it cannot."""

import collections
import dataclasses
import datetime
import decimal
import fractions
import json
import os
import pathlib
import pickle
import subprocess
import sys
import uuid
import zoneinfo

import cloudpickle
import numpy
import pandas
import pytest

import smartgrid
from _smartgrid_worker import values
from smartgrid.pool import trusting
from smartgrid.pool.imports import Imports

cloudpickle.register_pickle_by_value(sys.modules[__name__])

FAR = {"name": "far", "id": "f" * 52, "own": False}


@pytest.fixture(autouse=True)
def no_trust(monkeypatch):
    monkeypatch.setattr(trusting, "_trusted_names", set())
    monkeypatch.setattr(trusting, "_trusted_sites", set())


def brought_home(value):
    return trusting.loads(values.dumps(value, {}), FAR, Imports())


def test_ordinary_values_need_no_trust():
    zoned = datetime.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo("UTC"))
    for value in [
        [None, 1, 2.5, "é", b"x", (1,), {2}, frozenset("a"), {"a": 3j}, range(3), bytearray(2)],
        [collections.Counter("aab"), collections.defaultdict(list, a=[1]), collections.deque("ab")],
        [zoned, zoned.date(), datetime.timedelta(1), datetime.timezone.utc],
        [decimal.Decimal("0.1"), fractions.Fraction(1, 3), pathlib.Path("a"), uuid.UUID(int=7)],
        [numpy.float32(1.5), numpy.str_("a"), numpy.dtype("<i2"), numpy.float64],
    ]:
        assert repr(brought_home(value)) == repr(value)


def test_arrays_and_frames_come_home_as_they_were():
    for array in [
        numpy.arange(6.0).reshape(2, 3).T,
        numpy.array([(1, "a")], dtype=[("n", "i4"), ("s", "U3")]),
        numpy.array([[None, [1]], ["a", 2]], dtype=object),
        numpy.ma.masked_less([1, 2], 2),
    ]:
        assert repr(brought_home(array)) == repr(array)
    days = pandas.date_range("2020-03-28", periods=3, tz="Europe/Zurich", name="day")
    frame = pandas.DataFrame(
        {
            "float": [1.5, None, 3],
            "text": ["a", None, "c"],
            "objects": pandas.Series(["a", "b", "c"], days, object),
            "nullable": pandas.array([1, None, 3]),
            "kind": pandas.cut([1, 5, 9], 2),
            "time": days,
            "month": pandas.period_range("2020-01", periods=3, freq="M"),
            "length": pandas.to_timedelta([1, None, 3], "s"),
        },
        days,
    )
    frame.attrs["unit"] = "m"
    for table in [frame, frame.describe(), frame.set_index(["text", "month"]), frame[[]], frame.T]:
        pandas.testing.assert_frame_equal(found := brought_home(table), table)
        assert found.attrs == table.attrs
    pandas.testing.assert_series_equal(
        brought_home(frame.dtypes.astype(str)), frame.dtypes.astype(str)
    )
    pandas.testing.assert_series_equal(brought_home(frame.iloc[1]), frame.iloc[1])


def test_exceptions_are_rebuilt_without_their_constructors():
    for error in [
        json.JSONDecodeError("bad", "{", 1),
        subprocess.CalledProcessError(3, ["ls"], b"out"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "no"),
        numpy.exceptions.AxisError(2, 1),
    ]:
        assert (type(found := brought_home(error)), str(found)) == (type(error), str(error))


class Calls:
    def __init__(self, function, *arguments, state=None):
        self.reduced = (function, arguments, state)

    def __reduce__(self):
        return self.reduced


def test_a_forged_result_runs_nothing_and_changes_no_class(work):
    smartgrid.trust("numpy.linalg")
    mark = str(work / "mark")
    forged = [
        pickle.dumps(Calls(os.mkdir, mark)),
        pickle.dumps([numpy.arange(3)]),
        cloudpickle.dumps(lambda: 1),
        # A name that a trusted package has imported.
        b"cnumpy.linalg._linalg\nnamedtuple\n.",
        b"\x80\x04\x8c\x14numpy.linalg._linalg\x8c\x0ffunctools.wraps\x93.",
        # An address that NumPy would read and write.
        pickle.dumps(Calls(collections.Counter, state={"__array_interface__": {"data": (8, 0)}})),
        # The state of a class, and of a NumPy type.
        b"cfractions\nFraction\n(N}V__hash__\nI1\nstb.",
        values.dumps(Calls(values.arrays.dtype_of, numpy.empty(0), state=(3, "|", 63)), {}),
    ]
    for data in forged:
        with pytest.raises((smartgrid.UntrustedResult, AttributeError)) as refusal:
            trusting.loads(data, FAR, Imports())
        assert "trust('posix" not in str(refusal.value)
    with pytest.raises(TypeError, match="not a plain exception"):
        brought_home(Calls(values.exception, ("subprocess", "Popen"), (["mkdir", mark],), {}))
    assert not os.path.exists(mark) and hash(fractions.Fraction(2)) == 2
    assert trusting.loads(forged[2], {**FAR, "own": True}, Imports())() == 1


def test_no_label_of_a_series_can_pass_for_an_address_in_memory():
    address = {"data": (8, False), "shape": (1,), "typestr": "|u1", "version": 3}
    labelled = pandas.Series({"__array_interface__": address})
    for forged in [
        labelled,
        labelled.to_frame().T,
        Calls(values.arrays.masked, pandas.Series([1]), numpy.False_, 0),
    ]:
        with pytest.raises(TypeError):
            brought_home(forged)
    harmless = values.dumps(pandas.Series({"a": None}), {})[:-1]
    for changed in [b"V__array_interface__\n}s.", b"(V__array_interface__\n}u."]:
        with pytest.raises(pickle.UnpicklingError, match="it changes a pandas"):
            trusting.loads(harmless + changed, FAR, Imports())


@dataclasses.dataclass
class Model:
    weights: list


@pytest.mark.parametrize("line", [0, 1])
def test_a_refusal_shows_the_line_that_trusts_a_class_or_a_site(line):
    with smartgrid.Executor() as pool:
        refusal = pool.submit(Model, [1]).exception()
        assert isinstance(refusal, smartgrid.UntrustedResult) and "site far" in str(refusal)
        exec(refusal.hint.splitlines()[1:][line].strip())  # noqa: S102
        assert refusal.load() == Model([1]) and pool.submit(Model, [2]).result() == Model([2])


def test_results_from_our_own_site_are_trusted(home, work):
    (work / "requirements.txt").write_text("six")
    with smartgrid.Executor(
        client=smartgrid.Client(dir=home.far.dir), pip="requirements.txt"
    ) as pool:
        assert pool.submit(lambda n: lambda: n, 5).result()() == 5
