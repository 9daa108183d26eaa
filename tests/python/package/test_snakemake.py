"""The real Snakemake, at a site that cannot read the workflow's directory."""

import os
import signal
import subprocess
import sys

import snakemake.common.tests

from conftest import eventually

COMMAND = [sys.executable, "-m", "snakemake", "--executor", "smartgrid", "--jobs", "4"]

WORKFLOW = """
configfile: "config.yaml"
envvars: "GREETING"
(SAMPLES,) = glob_wildcards("../raw/{sample}.txt")
(KINDS,) = glob_wildcards("kinds/{kind}.bin")

rule all:
    input: "report.txt"

rule count:
    input: "../raw/{sample}.txt"
    output: temp("counts/{sample} [1].txt")
    log: "logs/{sample}.log"
    params: factor=config["factor"]
    script: "scripts/count.py"

checkpoint split:
    input: expand("counts/{sample} [1].txt", sample=["a", "b"])
    output: directory("parts")
    shell: "mkdir {output}; for n in $(cat {input:q}); do echo $n > {output}/$n; done"

rule square:
    input: "parts/{n}"
    output: "squares/{n}"
    threads: 2
    shell: "echo $(( $(cat {input}) ** 2 )) > {output}"

def squares(wildcards):
    parts = checkpoints.split.get().output[0]
    return expand("squares/{n}", n=sorted(glob_wildcards(parts + "/{n,[0-9]+}").n))

rule report:
    input: squares
    output: "report.txt"
    params: kinds=KINDS
    shell: "(cat {input}; echo {params.kinds} $GREETING $SMARTGRID_SITE) > {output}"
"""


def write(files):
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def run(directory, *flags):
    variables = {**os.environ, "GREETING": "it's me"}
    command = [*COMMAND, *flags]
    return subprocess.run(
        command, cwd=directory, env=variables, check=False, text=True, capture_output=True
    )


class TestSnakemakesOwn(snakemake.common.tests.TestWorkflowsLocalStorageBase):
    __test__ = True

    def get_executor(self):
        return "smartgrid"

    def get_executor_settings(self):
        return None

    def get_assume_shared_fs(self):
        return False


def test_wildcards_scripts_and_a_checkpoint_rule_give_the_same_answer(work, home):
    flow = work / "flow"
    script = """n = len(open(snakemake.input[0]).read()) * snakemake.params.factor
print(n, file=open(snakemake.output[0], "w")); print("done", file=open(snakemake.log[0], "w"))"""
    write({flow / "Snakefile": WORKFLOW, flow / "scripts/count.py": script})
    write({flow / "config.yaml": "factor: 2", flow / "kinds/large.bin": "x" * 2_000_000})
    write({work / "raw/a.txt": "x", work / "raw/b.txt": "xxx"})
    ran = run(flow)
    assert ran.returncode == 0, ran.stderr
    assert (flow / "report.txt").read_text() == "4\n36\nlarge it's me far\n"
    assert (flow / "logs/a.log").read_text() == "done\n" and not list(flow.glob("counts/*"))
    assert any(job["name"].startswith("count sample=a") for job in home.json("jobs", "--all"))
    assert "Nothing to be done" in run(flow).stderr


def test_a_rule_s_conda_environment_travels(work, root):
    rule = """import pandas
rule ask:
    output: "out"
    conda: "jq.yaml"
    shell: "echo [4] | jq .[0] > out; command -v jq >> out"
"""
    environment = f"channels: [conda-forge]\ndependencies: [jq, python=3.{sys.version_info[1]}]"
    write({work / "Snakefile": rule, work / "jq.yaml": environment})
    ran = run(work, "--sdm", "conda")
    assert ran.returncode == 0, ran.stderr
    # It is the jq in the site's scratch, and not one of the machine's.
    assert (work / "out").read_text().startswith(f"4\n{root}/")


def test_a_failure_brings_its_log_home_and_no_half_output(work):
    rule = """rule half:
    output: "out"
    log: "log"
    shell: "echo half > out; echo why > log; exit 3"
"""
    write({work / "Snakefile": rule})
    ran = run(work)
    assert ran.returncode == 1 and "at site far exited with code 1" in ran.stderr
    assert (work / "log").read_text() == "why\n" and not (work / "out").exists()


def test_a_job_whose_inputs_differ_at_its_site_fails(work):
    rule = f"""rule gather:
    input: expand("{{name}}", name=glob_wildcards("{work}/elsewhere/{{name}}").name)
    output: "out"
    shell: "cat {{input}} > out"
"""
    write({work / "flow/Snakefile": rule, work / "flow/a": "", work / "elsewhere/a": ""})
    ran = run(work / "flow")
    assert ran.returncode == 1 and "has other inputs or parameters at this site" in ran.stderr


def test_parameters_and_variables_are_those_of_the_submitter(work):
    rules = """import os
(NAMES,) = glob_wildcards("ignored/{name}")
COUNT, WHO = len(NAMES), os.environ.get("GREETING", "nobody")
config["count"] = COUNT

def twice():
    return 2 * COUNT

rule all:
    input: "shell", "run", "script"
rule:
    input: expand("{n}.in", n=sorted("ab", reverse=bool(COUNT)))
    output: "shell"
    params: NAMES, n=COUNT, here=workflow.basedir + "/a.in"
    shell: "(echo {params[0]} {params.n} {COUNT} {WHO:q}; cat {input} {params.here}) > {output}"
rule:
    output: "run"
    run:
        print(twice(), file=open(output[0], "w"))
rule:
    output: "script"
    script: "count.py"
"""
    script = 'print(snakemake.config["count"], file=open("script", "w"))'
    write({work / "Snakefile": rules, work / "count.py": script, work / ".gitignore": "ignored"})
    write({work / "ignored/x": "", work / "a.in": "a", work / "b.in": "b"})
    ran = run(work)
    assert ran.returncode == 0, ran.stderr
    made = [(work / name).read_text() for name in ("shell", "run", "script")]
    assert made == ["x 1 1 it's me\nbaa", "2\n", "1\n"]


def test_a_file_that_stays_behind_and_that_no_job_uses_is_not_even_named(work):
    rules = """(SAMPLES,) = glob_wildcards("{sample}.raw")
rule all:
    input: "out", expand("{sample}.raw", sample=SAMPLES)
rule look:
    output: "out"
    shell: "ls -A > out"
"""
    files = {".env": "KEY=1", "large": "x" * 2_000_000, "patients.csv": "", "a.raw": ""}
    write({work / name: text for name, text in files.items()})
    write({work / "Snakefile": rules, work / ".gitignore": "*.csv\n*.raw"})
    assert run(work).returncode == 0
    assert files.keys() & set((work / "out").read_text().split()) == {"a.raw"}


def test_ctrl_c_leaves_nothing_running(work, home):
    rules = """rule all:
    input: expand("{n}.out", n=range(4))
rule slow:
    output: "{n}.out"
    shell: "sleep 600"
"""
    write({work / "Snakefile": rules})
    command = ["env", "--default-signal=INT", *COMMAND]
    with subprocess.Popen(command, start_new_session=True) as program:
        eventually(lambda: any(job["state"] == "running" for job in home.open_jobs()))
        os.killpg(program.pid, signal.SIGINT)
    assert not home.open_jobs() and not home.far.json("top")
