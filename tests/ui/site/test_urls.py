"""What holds for the site as a whole."""

import subprocess

import pytest
from django.core.management import call_command

from tests.support.build import node
from tests.support.dashboard.pages import stored, text
from tests.support.dashboard.server import KSCHEDULER, environment


def test_a_stranger_does_not_learn_the_clusters_names(client):
    stored(node("n1"), name="secret-project")
    stored(node("n1"), name="another")
    assert b"secret-project" not in client.get("/nowhere/").content


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_need_no_login_and_no_known_host(client, path):
    assert client.get(path, headers={"Host": "10.1.2.3"}).content == b"ok\n"


def test_an_unknown_host_is_told_what_to_set(viewer):
    response = viewer.get("/snapshots/", headers={"Host": "evil.example"})
    assert "KSCHEDULER_ALLOWED_HOSTS" in text(response, 400)


def test_the_migrations_match_the_models():
    try:
        call_command("makemigrations", check=True, dry_run=True)
    except SystemExit:
        pytest.fail("run ./manage.py makemigrations")


def test_django_finds_nothing_to_say_of_a_deployment(tmp_path):
    command = [KSCHEDULER, "manage", "--data-dir", tmp_path, "check", "--deploy"]
    said = subprocess.check_output(
        command, text=True, env=environment(KSCHEDULER_HTTPS_ONLY="true")
    )
    assert said == "System check identified no issues (2 silenced).\n"
