"""The dashboard in a browser, behind nginx with TLS and under a path prefix."""

import subprocess
from contextlib import contextmanager

import pytest
import urllib3
from playwright.sync_api import expect

from tests.support.build import node, pod
from tests.support.cluster.control_plane import binary, free_port, running
from tests.support.dashboard.oidc_provider import CLIENT_ID, CLIENT_SECRET, provider_running
from tests.support.dashboard.server import serving
from tests.support.programs import program
from tests.support.waiting import eventually

PREFIX = "/tools/kscheduler"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
  uwsgi_temp_path t; scgi_temp_path t;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate tls.crt; ssl_certificate_key tls.key;
    location {prefix}/ {{
      proxy_pass {upstream};
      proxy_http_version 1.1;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection upgrade;
    }}
  }}
}}
"""


@contextmanager
def proxy(folder, upstream):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-keyout", "tls.key"]
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    made = [binary("openssl"), "req", "-x509", "-nodes", *key, *names, "-out", "tls.crt"]
    subprocess.run(made, cwd=folder, check=True, capture_output=True)
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, prefix=PREFIX, upstream=upstream))
    with running([program("nginx"), "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"]):
        eventually((folder / "nginx.pid").exists)
        yield f"https://localhost:{port}{PREFIX}"


@pytest.fixture
def single_sign_on():
    with provider_running(ada={"groups": ["platform"]}) as provider:
        settings = {"ISSUER": provider.issuer, "CLIENT_ID": CLIENT_ID}
        settings |= {"CLIENT_SECRET": CLIENT_SECRET, "ADMIN_GROUPS": "platform"}
        yield {f"KSCHEDULER_OIDC_{name}": value for name, value in settings.items()}


@pytest.mark.parametrize("strips", [False, pytest.param(True, marks=pytest.mark.full)])
def test_behind_a_proxy(strips, browser, api, single_sign_on, tmp_path):
    api.create_all([node("n1"), pod("web", on="n1")])
    settings = single_sign_on | {"KSCHEDULER_HTTPS_ONLY": "true", "KSCHEDULER_PATH_PREFIX": PREFIX}
    flags = "--kubeconfig", api.kubeconfig(), "--name", "prod"
    with (
        serving(tmp_path, *flags, **settings) as server,
        proxy(tmp_path, (direct := server.url.removesuffix(PREFIX)) + "/" * strips) as url,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        context.route(lambda address: "//localhost:" not in address, lambda route: route.abort())
        page, answers = context.new_page(), []
        page.on("response", lambda answer: answers.append((answer.url, answer.status)))
        eventually(
            lambda: (
                b'engine_up{cluster="prod"} 1' in urllib3.request("GET", f"{direct}/metrics").data
            )
        )
        page.goto(f"{url}/clusters/prod/decisions/")
        page.get_by_role("link", name="Sign in with single sign-on").click()
        page.get_by_role("button", name="ada").click()
        expect(page).to_have_url(f"{url}/clusters/prod/decisions/")
        ours = [cookie for cookie in context.cookies() if cookie["name"].startswith("kscheduler")]
        assert {(cookie["secure"], cookie["path"]) for cookie in ours} == {(True, PREFIX)}

        with api.scheduler():
            api.create(pod("late"))
            page.locator("#feed summary").filter(has_text="default/late").click()
        page.get_by_role("link", name="Open the whole decision").click()
        page.get_by_label("Main").get_by_role("link", name="Pods").click()
        page.get_by_role("link", name="web").click()
        page.get_by_role("button", name="Simulate reschedule").click()
        page.wait_for_url(f"{url}/clusters/prod/runs/*/")
        expect(page.get_by_label("Verdict")).to_contain_text("n1")

        own = [(a, status) for a, status in answers if a.startswith("https:")]
        assert [a for a, status in own if status >= 400 or not a.startswith(f"{url}/")] == []
        listed = page.request.get(f"{url}/api/v1/clusters")
        assert listed.json()["items"][0]["url"] == f"{PREFIX}/clusters/prod/"
        assert listed.headers["strict-transport-security"] == "max-age=31536000"
        assert page.request.get(f"{url}/metrics").status == 401
        plain = urllib3.request("GET", f"{server.url}/snapshots/", redirect=False)
        assert plain.headers["Location"].startswith("https://")
