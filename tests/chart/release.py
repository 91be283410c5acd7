"""The chart, installed by Helm on a real API server. Its containers run as plain processes."""

import base64
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.cluster.control_plane import free_port, running
from tests.support.cluster.rbac import DEPLOY, kubeconfig_with
from tests.support.dashboard.server import Server, environment
from tests.support.programs import program

CHART = DEPLOY / "chart"
NAMESPACE = "kscheduler"


def helm(*arguments, values=None, check=True):
    given = [] if values is None else ["--values", "-"]
    command = [program("helm"), *map(str, arguments), *given]
    done = subprocess.run(
        command, input=json.dumps(values), capture_output=True, text=True, env=environment()
    )
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout if check else done.stderr


def rendered(values):
    text = helm("template", "kscheduler", CHART, "--namespace", NAMESPACE, values=values)
    return [obj for obj in yaml.safe_load_all(text) if obj]


class Release:
    def __init__(self, api, folder):
        self.api, self._folder = api, folder

    def helm(self, *arguments, **options):
        where = "--namespace", NAMESPACE, "--kubeconfig", self.api.kubeconfig()
        return helm(*arguments, *where, **options)

    def apply(self, values):
        return self.helm("upgrade", "--install", "kscheduler", CHART, values=values)

    def get(self, plural, name="", group="api/v1"):
        return self.api.call("GET", f"/{group}/namespaces/{NAMESPACE}/{plural}/{name}")

    def templates(self):
        owners = [self.get(kind, group="apis/apps/v1") for kind in ("statefulsets", "deployments")]
        return {o["metadata"]["name"]: o["spec"]["template"] for k in owners for o in k["items"]}

    def kubeconfig(self, account):
        address = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token"
        token = self.api.call("POST", address, {"spec": {}})["status"]["token"]
        return kubeconfig_with(self.api, {"token": token})

    @contextmanager
    def container(self, workload, listed="containers"):
        """With its own command, settings, files and account. Only paths and addresses change."""
        spec, port = self.templates()[workload]["spec"], free_port()
        [container], home = spec[listed], self._folder / workload
        changes = {"--host=::": "--host=127.0.0.1", "--port=8000": f"--port={port}"}
        for mount in container["volumeMounts"]:
            if mount["mountPath"] != "/tmp":
                folder = changes[mount["mountPath"]] = str(home / mount["name"])
                self._fill(Path(folder), [v for v in spec["volumes"] if v["name"] == mount["name"]])

        def here(text):
            for old, new in changes.items():
                text = text.replace(old, new)
            return text

        variables = {"KSCHEDULER_DATA_DIR": str(home / "data")}  # as the image sets it
        for source in container.get("envFrom", ()):
            variables |= self.get("configmaps", source["configMapRef"]["name"])["data"]
        if account := spec.get("serviceAccountName"):
            variables["KUBECONFIG"] = str(self.kubeconfig(account))
        first, *rest = map(here, container["command"])
        env = environment(**{name: here(value) for name, value in variables.items()})
        with (
            (log := home / f"{listed}.log").open("w") as output,
            running(
                [Path(sys.executable).with_name(first), *rest],
                stdout=output,
                stderr=output,
                env=env,
            ) as process,
        ):
            try:
                yield Server(process, log, f"http://127.0.0.1:{port}")
            finally:
                process.terminate()
                process.wait(60)
                print(log.read_text()[-3000:])

    def _fill(self, folder, volumes):
        folder.mkdir(parents=True, exist_ok=True)
        for volume in volumes:
            if "configMap" in volume:
                for name, text in self.get("configmaps", volume["configMap"]["name"])[
                    "data"
                ].items():
                    (folder / name).write_text(text)
            if "secret" in volume:
                for name, data in self.get("secrets", volume["secret"]["secretName"])[
                    "data"
                ].items():
                    (folder / name).write_bytes(base64.b64decode(data))
