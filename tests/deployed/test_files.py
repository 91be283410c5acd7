"""What can be known of the Dockerfile and the Compose files without a Docker engine."""

import re
import stat
import tomllib

import pytest

from kscheduler_ui.process.secrets import write_secrets
from tests.support.dashboard.stack import CLUSTER_OVERRIDE, compose
from tests.support.programs import ROOT

ONCE = {"secrets", "migrate"}
LASTING = {"web", "engine", "worker", "beat", "postgres", "redis"}


@pytest.fixture(scope="module", params=[[], [CLUSTER_OVERRIDE]], ids=["demo", "cluster"])
def services(request):
    return compose(*request.param, KSCHEDULER_KUBECONFIG="/kubeconfig")


def test_each_role_has_a_check_and_waits_for_the_migration(services):
    assert services.keys() == ONCE | LASTING
    assert {name for name, one in services.items() if "healthcheck" in one} == LASTING
    for name in LASTING - {"postgres", "redis"}:
        condition = services[name]["depends_on"]["migrate"]["condition"]
        assert condition == "service_completed_successfully"


def test_only_the_dashboard_is_published_and_only_on_loopback(services):
    ports = [(name, p["host_ip"]) for name, one in services.items() for p in one.get("ports", [])]
    assert ports == [("web", "127.0.0.1")]


def test_every_secret_is_a_generated_file_that_its_reader_mounts(services, tmp_path):
    write_secrets(tmp_path / "secrets", "postgres:5432", "redis:6379")
    written = {volume["target"]: volume["source"] for volume in services["secrets"]["volumes"]}
    for name in services.keys() - {"secrets"}:
        one = services[name]
        variables = one.get("environment", {})
        assert not [key for key in variables if key.endswith(("PASSWORD", "KEY", "URL"))]
        mounted = {volume["target"]: volume["source"] for volume in one["volumes"]}
        files = re.findall(r"/secrets/\w+/[-.\w]+", str(one))
        assert files
        for file in files:
            folder = file.rpartition("/")[0]
            assert (tmp_path / file.lstrip("/")).exists()
            assert mounted[folder] == written[folder]


def test_secrets_are_made_once_and_differ(tmp_path):
    def made(folder, postgres="a:1"):
        write_secrets(tmp_path / folder, postgres, "b:2")
        return [path.read_text() for path in sorted((tmp_path / folder).glob("*/*"))]

    first = made("one")
    assert made("one", "moved:1") == [text.replace("@a:1", "@moved:1") for text in first]
    assert not set(first) & set(made("two"))
    assert stat.S_IMODE((tmp_path / "one/kscheduler/secret-key").stat().st_mode) == 0o600


def test_the_image_is_not_root_and_its_context_has_what_the_build_reads():
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("FROM ")[2]
    assert re.findall(r"^USER (\S+)", last_stage, re.MULTILINE) == ["10001:10001"]
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, wheel = pyproject["project"], pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]
    read = {"pyproject.toml", "requirements/run.txt", project["readme"], *project["license-files"]}
    let_in = re.findall(r"^!(\S+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert set(let_in) == {*read, *wheel["packages"], *wheel["force-include"]}
