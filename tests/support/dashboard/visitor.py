"""Somebody who has signed in to a real server, without a browser."""

import re

import requests

from tests.support.waiting import eventually


class Visitor:
    def __init__(self, url, link=None):
        self.url, self.session = url, requests.Session()
        self.session.trust_env = False
        if link:
            self.post(link[link.index("/accounts/link/") :]).raise_for_status()

    @property
    def cookie_header(self):
        return {"Cookie": "; ".join(f"{each.name}={each.value}" for each in self.session.cookies)}

    def get(self, path, **query):
        return self.session.get(self.url + path, params=query, timeout=60)

    def post(self, path, data=None, **options):
        if "kscheduler_csrf" not in self.session.cookies:
            self.get("/accounts/sign-in/")
        headers = {"X-CSRFToken": self.session.cookies["kscheduler_csrf"]}
        return self.session.post(self.url + path, data, headers=headers, timeout=60, **options)

    def api(self, path, **query):
        answer = self.get(f"/api/v1/{path}", **query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def state(self):
        """Of the only cluster."""
        answer = self.get("/api/v1/clusters")
        return answer.ok and [one["state"] for one in answer.json()["items"]] == ["connected"]

    def decisions(self, **query):
        page = self.api("decisions", **query)
        found = page["items"]
        while page["next"]:
            page = self.api("decisions", **query, cursor=page["next"])
            found += page["items"]
        return found

    def start_run(self, cluster, kind, request):
        body = {"cluster": cluster, "kind": kind, "request": request}
        answer = self.post("/api/v1/runs", json=body)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def result(self, pk, patience_seconds=180):
        eventually(lambda: self.api(f"runs/{pk}")["finished"], patience_seconds, 0.3)
        return self.api(f"runs/{pk}")

    def go_live(self, cluster):
        address = f"/clusters/{cluster}/live/on/"
        eventually(lambda: "Switch live mode on</button>" in self.get(address).text, 120, 0.3)
        digest = re.search(r'name="config" value="(\w+)"', self.get(address).text)[1]
        assert "Live mode is on" in self.post(address, {"config": digest}).text
        self.wait_for(f"/clusters/{cluster}/live/", "kscheduler is binding the pods")

    def wait_for(self, path, words, *, gone=False):
        eventually(lambda: (words in self.get(path).text) != gone, 120, 0.3)
