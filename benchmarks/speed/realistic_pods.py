"""The bulk of a real pod, most of which a scheduler reads only to throw away."""

from random import Random

from benchmarks.speed.workloads import Manifest

_CONDITIONS = "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"


def image(app: int) -> str:
    return f"registry.example.test/apps/image-{app % 400}:1.{app % 400 % 7}.0"


def pod_spec(random: Random, name: str, number: int) -> Manifest:
    millicores, mebibytes = 5 * random.randrange(10, 170), 16 * random.randrange(4, 200)
    containers = [_container(random, "main", number, millicores, mebibytes)]
    if number % 4 == 3:
        containers.append(_container(random, "proxy", 0, 20, 64))
    return {
        "containers": containers,
        "dnsPolicy": "ClusterFirst",
        "enableServiceLinks": True,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "preemptionPolicy": "PreemptLowerPriority",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {"fsGroup": 2000, "runAsNonRoot": True, "runAsUser": 1000},
        "serviceAccountName": name,
        "terminationGracePeriodSeconds": 30,
        "tolerations": [
            {"effect": "NoExecute", "key": key, "operator": "Exists", "tolerationSeconds": 300}
            for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
        ],
        "volumes": [
            {"configMap": {"defaultMode": 420, "name": f"{name}-config"}, "name": "config"},
            {"name": "tls", "secret": {"defaultMode": 420, "secretName": f"{name}-tls"}},
        ],
    }


def _container(random: Random, name: str, app: int, millicores: int, mebibytes: int) -> Manifest:
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    env = [
        {"name": f"SETTING_{number}", "value": f"{random.getrandbits(96):x}"}
        for number in range(random.randrange(3, 10))
    ]
    return {
        "args": ["--config=/etc/config/app.yaml", '--log-format={"level":"info"}'],
        "env": env,
        "image": image(app),
        "imagePullPolicy": "IfNotPresent",
        "livenessProbe": probe,
        "name": name,
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "readinessProbe": probe,
        "resources": {
            "limits": {"memory": f"{2 * mebibytes}Mi"},
            "requests": {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"},
        },
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "volumeMounts": [{"mountPath": f"/etc/{each}", "name": each} for each in ("config", "tls")],
    }


def pod_status(random: Random, spec: Manifest, time: str, host: str, address: str) -> Manifest:
    containers = [
        {
            "allocatedResources": container["resources"]["requests"],
            "containerID": f"containerd://{random.getrandbits(256):064x}",
            "image": container["image"],
            "imageID": f"{container['image']}@sha256:{random.getrandbits(256):064x}",
            "lastState": {},
            "name": container["name"],
            "ready": True,
            "resources": container["resources"],
            "restartCount": random.choice((0, 0, 0, 0, 0, 0, 1, 4)),
            "started": True,
            "state": {"running": {"startedAt": time}},
        }
        for container in spec["containers"]
    ]
    return {
        "conditions": [
            {"lastProbeTime": None, "lastTransitionTime": time, "status": "True", "type": kind}
            for kind in _CONDITIONS
        ],
        "containerStatuses": containers,
        "hostIP": host,
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "qosClass": "Burstable",
        "startTime": time,
    }


def managed_fields(spec: Manifest, labels: Manifest) -> list[Manifest]:
    written = {
        "kube-controller-manager": {"metadata": {"labels": labels}, "spec": spec},
        "kubelet": {"status": pod_status(Random(0), spec, "", "", "")},
    }
    entry = {"apiVersion": "v1", "fieldsType": "FieldsV1", "operation": "Update"}
    return [entry | {"fieldsV1": _owned(part), "manager": who} for who, part in written.items()]


def _owned(value: object) -> Manifest:
    if isinstance(value, dict):
        return {f"f:{key}": _owned(part) for key, part in value.items()}
    items = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
    return {
        f'k:{{"{key}":"{item[key]}"}}': {".": {}} | _owned(item)
        for item in items
        for key in ("name", "type")
        if key in item
    }
