import re
from datetime import timedelta

import pandas
import pytest

import smartgrid

SCORE = ["sh", "-c", 'echo "$word"; echo "{\\"score\\": $((seed * 2))}" > m.json']


def test_a_sweep_gives_a_table_its_logs_and_its_files(work):
    sweep = {"seed": range(2), "word": ["a, <b>", "007"]}
    job = smartgrid.Client().submit(
        SCORE, for_each=sweep, metrics="m.json", time=timedelta(minutes=1)
    )
    results = job.wait().results()
    table = pandas.DataFrame(results)
    assert table[["seed", "word", "score"]].values.tolist() == [
        [seed, word, seed * 2] for seed in range(2) for word in sweep["word"]
    ]
    assert results.to_pandas().loc[3, "site"] == "far"
    assert job.logs() == "a, <b>\n007\n" * 2
    assert job.logs(1) == "007\n"
    assert work / "out/3/m.json" in [file.absolute() for file in job.fetch("out")]
    assert "a, &lt;b&gt;" in results._repr_html_() and "4 succeeded" in job._repr_html_()

    again = job.rerun(for_each={"seed": range(3)}, wait=True)
    assert [task["reused"] for task in again.tasks()] == [True] * 4 + [False] * 2


def test_a_sweep_may_be_longer_than_a_command_line():
    job = smartgrid.Client().submit(["true"], for_each={"n": range(100_000)}, cores=99)
    assert job.status()["tasks"]["total"] == 100_000
    job.cancel()


def test_errors_are_exceptions_that_keep_their_hints(work):
    client = smartgrid.Client()
    with pytest.raises(smartgrid.BadInput, match="--memroy") as slip:
        client.submit(["true"], memroy="1G")
    assert "--memory" in slip.value.hint and "Usage" not in str(slip.value)
    with pytest.raises(smartgrid.BadInput, match="missing.csv"):
        client.submit(["true"], input=work / "missing.csv")
    with pytest.raises(smartgrid.Unreachable, match="no node") as absent:
        smartgrid.Client(dir=work).sites()
    assert "smartgrid init" in absent.value.hint

    job = client.submit(["sh", "-c", "echo why >&2; exit 3"])
    with pytest.raises(smartgrid.JobFailed, match="code 3"):
        job.wait()
    assert job.wait(check=False).logs(stream="stderr") == "why\n"


def test_a_long_wait_shows_its_progress_and_can_time_out(capsys):
    job = smartgrid.Client().submit(["sleep", "600"])
    with pytest.raises(TimeoutError):
        job.wait(2.5)
    assert f"job {job}: 1 running" in capsys.readouterr().err
    job.cancel()
    assert smartgrid.Client().job(job.id).status()["state"] == "cancelled"


def test_a_url_and_a_token_need_no_node_here(home, work, monkeypatch):
    url = re.findall(r'url="(.*?)"', (home.dir.parent / "home.log").read_text())[-1]
    monkeypatch.setenv("SMARTGRID_DIR", str(work))
    client = smartgrid.Client(url, home.run("token", "create", "ada").strip())
    (work / "job.toml").write_text('command = ["echo", "hello"]')
    assert client.submit("job.toml").wait().logs() == "hello\n"
    assert len(client.jobs()) == 1
    assert [site["name"] for site in client.sites()] == ["far", "home"]
