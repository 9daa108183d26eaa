"""py-tes against a real node. `tests/e2e/tes/podman.rs` sets the community up, and runs this.

The node may read `in` and write `out` here. The site `n0` runs the image, which is BusyBox.
"""

import os
import time
import unittest
from pathlib import Path

import requests
import tes

IMAGE = "localhost/tiny"
PATIENCE = 90
URL, TOKEN = os.environ["TES_URL"], os.environ["TES_TOKEN"]
client = tes.HTTPClient(URL, token=TOKEN)


def sh(script, **fields):
    return tes.Executor(image=IMAGE, command=["sh", "-c", script], **fields)


def url(name):
    return Path(name).resolve().as_uri()


class Client(unittest.TestCase):
    def run_task(self, state, **fields):
        """Returns the log of a task that has ended in this state."""
        task_id = client.create_task(tes.Task(**fields))
        client.wait(task_id, timeout=PATIENCE)
        task = client.get_task(task_id, "FULL")
        self.assertEqual(task.state, state, task.logs)
        return task.logs[0]

    def until(self, task_id, state):
        deadline = time.monotonic() + PATIENCE
        while client.get_task(task_id, "MINIMAL").state != state:
            self.assertLess(time.monotonic(), deadline, f"it is not {state}")
            time.sleep(0.05)

    def test_the_service_describes_itself_to_a_client_with_a_password(self):
        info = tes.HTTPClient(URL, user="ada", password=TOKEN).get_service_info()
        self.assertEqual(info.type["version"], "1.1.0")
        self.assertEqual(info.storage, [url("out"), url("in")])
        self.assertIn("gpus", info.tes_resources_backend_parameters)

    def test_executors_share_files_at_their_absolute_paths(self):
        Path("in/tree/sub").mkdir(parents=True)
        Path("in/tree/sub/a").write_text("stored\n")
        log = self.run_task(
            "COMPLETE",
            inputs=[
                tes.Input(url=url("in/tree"), path='/odd, "name"', type="DIRECTORY"),
                tes.Input(content="#!/bin/sh\ntr a-z A-Z\n", path="/bin/shout"),
            ],
            volumes=["/vol"],
            outputs=[
                tes.Output(path="/tmp/loud", url=url("out/loud")),
                tes.Output(path="/top", url=url("out/top")),
                tes.Output(path="/vol/*/*.txt", path_prefix="/vol", url=url("out")),
            ],
            resources=tes.Resources(cpu_cores=1, ram_gb=0.25),
            executors=[
                sh("cat /odd*/sub/a; pwd > a.txt; touch b", workdir="/vol/w", stdout="/log/0"),
                tes.Executor(image=IMAGE, command=["shout"], stdin="/log/0", stdout="/vol/1"),
                sh(
                    'cp /vol/1 /tmp/loud; echo "$A" > /top; touch ~/a "$TMPDIR/a"; ls /tmp; pwd',
                    env={"A": "{{b}} $c"},
                ),
            ],
        )
        written = {it.path: Path(it.url.removeprefix("file://")).read_text() for it in log.outputs}
        self.assertEqual(
            written, {"/tmp/loud": "STORED\n", "/top": "{{b}} $c\n", "/vol/w/a.txt": "/vol/w\n"}
        )
        self.assertEqual([it.stdout for it in log.logs], ["stored\n", "STORED\n", "loud\n/\n"])
        self.assertEqual(log.metadata["site"], "n0")
        self.assertLessEqual(log.start_time, log.logs[2].end_time)

    def test_a_volume_is_empty_whatever_the_site_has_at_its_path(self):
        volumes = ["/usr", str(Path("../board").resolve()), str(Path("../n0").resolve())]
        log = self.run_task(
            "COMPLETE",
            volumes=volumes,
            executors=[tes.Executor(image=IMAGE, command=["find", *volumes, "-mindepth", "1"])],
        )
        self.assertEqual(log.logs[0].stdout, "")

    def test_no_shell_sees_a_command_and_an_error_stops_the_rest(self):
        log = self.run_task(
            "EXECUTOR_ERROR",
            executors=[
                tes.Executor(image=IMAGE, command=["echo", "$HOME", "&&", "exit", "1"]),
                tes.Executor(image=IMAGE, command=["no-such"], ignore_error=True),
                sh("echo why >&2; exit 7"),
                sh("true"),
            ],
        )
        self.assertEqual([it.exit_code for it in log.logs], [0, 127, 7])
        self.assertEqual((log.logs[0].stdout, log.logs[2].stderr), ("$HOME && exit 1\n", "why\n"))

    def test_paths_that_do_not_fit_the_image_are_the_task_s_fault(self):
        for fields in [
            {"executors": [sh("true", workdir="/absent")]},
            {"executors": [sh("true")], "volumes": ["/bin/busybox"]},
            {"executors": [sh("true")], "inputs": [tes.Input(content="a", path="/var")]},
        ]:
            log = self.run_task("EXECUTOR_ERROR", **fields)
            self.assertIn("do not fit the image", log.system_logs[0])

    def test_a_running_task_is_listed_and_cancelled(self):
        older, newer = (
            client.create_task(tes.Task(name=name, executors=[sh("exec tail -f /dev/null")]))
            for name in ["older", "newer"]
        )
        self.until(older, "RUNNING")
        first = client.list_tasks("BASIC", page_size=1)
        second = client.list_tasks("FULL", page_size=1, page_token=first.next_page_token)
        self.assertEqual([it.name for it in first.tasks + second.tasks], ["newer", "older"])
        for task_id in [older, newer]:
            client.cancel_task(task_id)
            self.until(task_id, "CANCELED")

    def test_a_refused_task_is_not_sent_again(self):
        before = client.list_tasks()
        task = tes.Task(inputs=[tes.Input(url=url("docker"), path="/a")], executors=[sh("true")])
        with self.assertRaises(requests.HTTPError) as refusal:
            client.create_task(task)
        self.assertEqual(refusal.exception.response.status_code, 400)
        self.assertIn("/ga4gh/tes/v1/", refusal.exception.response.url)
        self.assertEqual(client.list_tasks(), before)


if __name__ == "__main__":
    unittest.main()
