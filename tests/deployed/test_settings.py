import subprocess

import pytest
from django.core.exceptions import ImproperlyConfigured

from kscheduler_ui.deployed.services import from_environment
from tests.support.cluster.control_plane import free_port
from tests.support.dashboard.server import KSCHEDULER, environment

KEY = "k" * 32
GOOD = {
    "DATABASE_URL": "postgresql://ada:hunter2@127.0.0.1/store",
    "REDIS_URL": "redis://:hunter2@127.0.0.1/0",
}


@pytest.fixture
def read(monkeypatch):
    def with_variables(key=KEY, **variables):
        for name, value in ({f"{name}_FILE": "" for name in GOOD} | GOOD | variables).items():
            monkeypatch.setenv(name, value)
        return from_environment(key)

    return with_variables


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"REDIS_URL": ""}, "or unset DATABASE_URL"),
        ({"DATABASE_URL": ""}, "or unset REDIS_URL"),
        ({"key": ""}, "Set KSCHEDULER_SECRET_KEY"),
        ({"key": "hunter2"}, "32 characters"),
        ({"DATABASE_URL": "mysql://ada:hunter2@127.0.0.1/store"}, "must look like postgresql://"),
        ({"DATABASE_URL": "postgres://ada:hunter2/x@127.0.0.1/store"}, "Percent-encode"),
        ({"DATABASE_URL": "postgres://ada:1/hunter2@127.0.0.1/store"}, "Percent-encode"),
        ({"DATABASE_URL": "postgres://ada:[hunter2]@127.0.0.1/store"}, "Percent-encode"),
        ({"DATABASE_URL": "postgres://ada:hunter2@127.0.0.1"}, "end it with /NAME"),
        ({"REDIS_URL": "hunter2"}, "must look like redis://"),
        ({"REDIS_URL": "redis://:hunter2@127.0.0.1/queue"}, "such as /0"),
        ({"REDIS_URL_FILE": GOOD["REDIS_URL"]}, "REDIS_URL_FILE names cannot be read"),
        ({"REDIS_URL_FILE": "/dev/null"}, "is empty"),
    ],
)
def test_an_error_names_the_remedy_and_no_password(read, variables, remedy):
    with pytest.raises(ImproperlyConfigured, match=remedy) as refused:
        read(**variables)
    assert "hunter2" not in str(refused.value)


def test_a_file_wins_and_its_options_are_kept(read, tmp_path):
    (tmp_path / "url").write_text("postgres://bob:a%2Fb@127.0.0.1/other?connect_timeout=9\n")
    database = read(DATABASE_URL_FILE=str(tmp_path / "url")).database
    assert (database["PASSWORD"], database["OPTIONS"]["connect_timeout"]) == ("a/b", 9)


def refusal(folder, *arguments, **variables):
    variables = environment(KSCHEDULER_DATA_DIR=str(folder), **variables)
    command = [KSCHEDULER, "role", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, env=variables)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


def test_no_role_serves_the_demo_without_its_login(tmp_path):
    status, said = refusal(tmp_path, "web", "--port", "0", KSCHEDULER_DEMO="true")
    assert status == 2
    assert "needs DATABASE_URL and REDIS_URL" in said


def test_a_database_that_is_down(tmp_path):
    down = {name: url.replace(".1/", f".1:{free_port()}/") for name, url in GOOD.items()}
    status, said = refusal(tmp_path, "migrate", KSCHEDULER_SECRET_KEY=KEY, **down)
    assert status == 2
    assert "Check DATABASE_URL" in said
    assert "hunter2" not in said
