"""Has openapi-python-client make a client from a node's document, and runs a job through it."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

document, url, token = Path(sys.argv[1]), *sys.argv[2:]
package = document.with_name("generated")
settings = document.with_name("settings.yaml")
settings.write_text("content_type_overrides: {application/x-tar: application/octet-stream}")
options = [
    "--config",
    settings,
    "--path",
    document,
    "--output-path",
    package,
    "--meta=none",
    "--fail-on-warning",
]
subprocess.run(["openapi-python-client", "generate", *options], check=True)
paths = json.loads(document.read_text())["paths"]
assert len([*package.glob("api/*/[!_]*.py")]) == sum(map(len, paths.values()))

sys.path.insert(0, str(package.parent))
client = importlib.import_module("generated").AuthenticatedClient(
    url, token, httpx_args={"trust_env": False}
)
models = importlib.import_module("generated.models")


def call(operation, *arguments, **keywords):
    module = importlib.import_module(f"generated.api.{operation}")
    return module.sync(*arguments, client=client, **keywords)


step = models.Step(body=models.BodyRun(run=models.Action(executable="true")))
job = call("node.submit_job", body=models.SubmitRequest(job=models.Job(steps=[step])))
assert call("job.get_job", job.id, wait="60s").state == "succeeded"
executor = models.TesExecutor(image="tiny", command=["true"])
task = call("tes.create_tes_task", body=models.TesTask(executors=[executor]))
assert call("tes.get_tes_task", task.id, view=models.TesView.FULL).executors[0].image == "tiny"
