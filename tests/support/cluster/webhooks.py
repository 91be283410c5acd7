"""Admission that gets in the way: a webhook that never answers, and a policy that refuses."""

import contextlib
import socket

from tests.support.waiting import eventually

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
# The API server reads these through a cache.
_TRIES_SECONDS = 20


@contextlib.contextmanager
def hanging_bindings(api, namespace):
    """It accepts connections, and says nothing."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        hook = {
            "name": "hangs.test.example",
            "clientConfig": {"url": f"https://127.0.0.1:{listener.getsockname()[1]}/"},
            "rules": [_rule("", "pods/binding")],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        body = {"metadata": {"name": "hangs"}, "webhooks": [hook]}
        api.call("POST", f"{_ADMISSION}/validatingwebhookconfigurations", body)
        yield


def refuse_new(api, group, resource, is_refused, expression="false", message="'refused'"):
    """Returns once `is_refused` says that the policy is in force."""
    validation = {"expression": expression, "messageExpression": message}
    spec = {
        "matchConstraints": {"resourceRules": [_rule(group, resource)]},
        "validations": [validation],
    }
    meta = {"name": f"no-{resource}"}
    api.call("POST", f"{_ADMISSION}/validatingadmissionpolicies", {"metadata": meta, "spec": spec})
    binding = {"policyName": meta["name"], "validationActions": ["Deny"]}
    api.call(
        "POST",
        f"{_ADMISSION}/validatingadmissionpolicybindings",
        {"metadata": meta, "spec": binding},
    )
    eventually(is_refused, _TRIES_SECONDS)


def _rule(group, resource):
    return {
        "apiGroups": [group],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": [resource],
    }
