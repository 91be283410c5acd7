"""A template's whole pod spec with the API server's defaults. It is only digested, never kept.

Digests are stored, so a field that is added here must be `_SET`, or every digest would change.
"""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import astuple

from scheduler_core.model.quantity import Quantity, parse_quantity

_Field = tuple[Any, Any]
"""A type and a default."""

_SET: _Field = str | int | bool | UnsetType, UNSET
"""For Go's pointers, where `false`, `0` and `""` differ from an absent field."""
_MAP: _Field = dict[str, str], {}
_RESOURCES: _Field = dict[str, Quantity], {}


def _struct(strings: str = "", complete: Callable[[Any], None] | None = None, **fields: Any) -> Any:
    """`strings` names plain string fields. The others are given as in `_field`."""
    declared = dict.fromkeys(strings.split(), "") | fields
    return msgspec.defstruct(
        "Part",
        [(name, *_field(given)) for name, given in declared.items()],
        namespace={"__post_init__": complete} if complete else {},
        forbid_unknown_fields=True,
        gc=False,
    )


def _field(given: Any) -> _Field:
    """From a default, a list of one type, or a struct: a class if optional, else an instance."""
    match given:
        case tuple():
            return given
        case [item]:
            return tuple[item, ...], ()  # type: ignore[valid-type]
        case type():
            return given | UnsetType, UNSET
        case msgspec.Struct():
            return type(given), msgspec.field(default_factory=type(given))
        case str() if given:
            return Annotated[str, Meta(min_length=1)], given
    return type(given), given


def _positive(default: int) -> _Field:
    """For a number in which 0 asks for the default."""
    return Annotated[int, Meta(ge=1)], default


def _pointers(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), _SET)


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or (name and not (tag or digest)) else "IfNotPresent"


def _complete_container(container: Any) -> None:
    container.imagePullPolicy = container.imagePullPolicy or _pull_policy(container.image)


def _complete_image(source: Any) -> None:
    source.pullPolicy = source.pullPolicy or _pull_policy(source.reference)


def _complete_volume(volume: Any) -> None:
    if not any(astuple(volume)[1:]):
        volume.emptyDir = _EmptyDir()


def _complete_spec(spec: Any) -> None:
    spec.serviceAccount = spec.serviceAccountName = spec.serviceAccountName or spec.serviceAccount


_Named = _struct("name")
_Source = _struct("name", optional=_SET)
_Key = _struct("name key", optional=_SET)
_Requirement = _struct("key operator", values=[str])
_Selector = _struct(matchLabels=_MAP, matchExpressions=[_Requirement])
_Resources = _struct(requests=_RESOURCES, limits=_RESOURCES, claims=[_struct("name request")])
_DOWNWARD: dict[str, Any] = {
    "fieldRef": _struct("fieldPath", apiVersion="v1"),
    "resourceFieldRef": _struct("containerName resource", divisor=parse_quantity("0")),
}

_ACTIONS: dict[str, Any] = {
    "exec": _struct(command=[str]),
    "httpGet": _struct(
        "host", port=_SET, path="/", scheme="HTTP", httpHeaders=[_struct("name value")]
    ),
    "tcpSocket": _struct("host", port=_SET),
}
_Probe = _struct(
    **_ACTIONS,
    grpc=_struct("service", port=0),
    initialDelaySeconds=0,
    timeoutSeconds=_positive(1),
    periodSeconds=_positive(10),
    successThreshold=_positive(1),
    failureThreshold=_positive(3),
    terminationGracePeriodSeconds=_SET,
)
_Hook = _struct(**_ACTIONS, sleep=_struct(seconds=0))
_Profile = _struct("type", localhostProfile=_SET)
_SECURITY = _pointers("runAsUser runAsGroup runAsNonRoot") | {
    "seccompProfile": _Profile,
    "appArmorProfile": _Profile,
    "seLinuxOptions": _struct("user role type level"),
    "windowsOptions": _struct(
        **_pointers("gmsaCredentialSpec gmsaCredentialSpecName runAsUserName hostProcess")
    ),
}
_EnvSource = _struct(
    **_DOWNWARD,
    configMapKeyRef=_Key,
    secretKeyRef=_Key,
    fileKeyRef=_struct("volumeName path key", optional=False),
)
_Mount = _struct(
    "name mountPath subPath subPathExpr",
    readOnly=False,
    **_pointers("mountPropagation recursiveReadOnly"),
)
_Container = _struct(
    "name image imagePullPolicy workingDir",
    _complete_container,
    command=[str],
    args=[str],
    env=[_struct("name value", valueFrom=_EnvSource)],
    envFrom=[_struct("prefix", configMapRef=_Source, secretRef=_Source)],
    ports=[_struct("name hostIP", containerPort=0, hostPort=0, protocol="TCP")],
    resources=_Resources(),
    resizePolicy=[_struct("resourceName restartPolicy")],
    restartPolicy=_SET,
    volumeMounts=[_Mount],
    volumeDevices=[_struct("name devicePath")],
    livenessProbe=_Probe,
    readinessProbe=_Probe,
    startupProbe=_Probe,
    lifecycle=_struct(postStart=_Hook, preStop=_Hook, stopSignal=_SET),
    securityContext=_struct(
        **_SECURITY,
        **_pointers("privileged readOnlyRootFilesystem allowPrivilegeEscalation procMount"),
        capabilities=_struct(add=[str], drop=[str]),
    ),
    terminationMessagePath="/dev/termination-log",
    terminationMessagePolicy="File",
    stdin=False,
    stdinOnce=False,
    tty=False,
)

_EmptyDir = _struct("medium", sizeLimit=(Quantity, UNSET))
_KeyFile = _struct("key path", mode=_SET)
_DownwardFile = _struct("path", mode=_SET, **_DOWNWARD)
_KeyFiles = _struct("name", items=[_KeyFile], optional=_SET)
_Projection = _struct(
    configMap=_KeyFiles,
    secret=_KeyFiles,
    downwardAPI=_struct(items=[_DownwardFile]),
    serviceAccountToken=_struct("audience path", expirationSeconds=3600),
)
_DataSource = _struct("kind name", apiGroup=_SET, namespace=_SET)
_ClaimTemplate = _struct(
    metadata=_struct(labels=_MAP, annotations=_MAP)(),
    spec=_struct(
        "volumeName",
        accessModes=[str],
        resources=_Resources(),
        selector=_Selector,
        dataSource=_DataSource,
        dataSourceRef=_DataSource,
        volumeMode="Filesystem",
        **_pointers("storageClassName volumeAttributesClassName"),
    )(),
)


def _disk(strings: str, **fields: Any) -> Any:
    return _struct(strings, readOnly=False, **fields)


_Volume = _struct(
    "name",
    _complete_volume,
    emptyDir=_EmptyDir,
    configMap=_struct("name", items=[_KeyFile], optional=_SET, defaultMode=0o644),
    secret=_struct("secretName", items=[_KeyFile], optional=_SET, defaultMode=0o644),
    downwardAPI=_struct(items=[_DownwardFile], defaultMode=0o644),
    projected=_struct(sources=[_Projection], defaultMode=0o644),
    hostPath=_struct("path type"),
    persistentVolumeClaim=_disk("claimName"),
    ephemeral=_struct(volumeClaimTemplate=_ClaimTemplate),
    image=_struct("reference pullPolicy", _complete_image),
    csi=_struct(
        "driver", readOnly=_SET, fsType=_SET, volumeAttributes=_MAP, nodePublishSecretRef=_Named
    ),
    nfs=_disk("server path"),
    awsElasticBlockStore=_disk("volumeID fsType", partition=0),
    gcePersistentDisk=_disk("pdName fsType", partition=0),
    azureFile=_disk("secretName shareName"),
    azureDisk=_disk(
        "diskName diskURI", cachingMode="ReadWrite", kind="Shared", fsType=(str, "ext4")
    ),
    iscsi=_disk(
        "targetPortal iqn fsType",
        iscsiInterface="default",
        lun=0,
        portals=[str],
        chapAuthDiscovery=False,
        chapAuthSession=False,
    ),
    rbd=_disk(
        "image fsType", monitors=[str], pool="rbd", user="admin", keyring="/etc/ceph/keyring"
    ),
    scaleIO=_disk("", sslEnabled=False, storageMode="ThinProvisioned", fsType="xfs"),
)

_NodeTerm = _struct(matchExpressions=[_Requirement], matchFields=[_Requirement])
_PodTerm = _struct(
    "topologyKey",
    labelSelector=_Selector,
    namespaceSelector=_Selector,
    namespaces=[str],
    matchLabelKeys=[str],
    mismatchLabelKeys=[str],
)
_NodeAffinity = _struct(
    requiredDuringSchedulingIgnoredDuringExecution=_struct(nodeSelectorTerms=[_NodeTerm]),
    preferredDuringSchedulingIgnoredDuringExecution=[_struct(weight=0, preference=_NodeTerm())],
)
_PodAffinity = _struct(
    requiredDuringSchedulingIgnoredDuringExecution=[_PodTerm],
    preferredDuringSchedulingIgnoredDuringExecution=[_struct(weight=0, podAffinityTerm=_PodTerm())],
)
_Spread = _struct(
    "topologyKey whenUnsatisfiable",
    maxSkew=0,
    labelSelector=_Selector,
    matchLabelKeys=[str],
    **_pointers("minDomains nodeAffinityPolicy nodeTaintsPolicy"),
)

FullSpec = _struct(
    "serviceAccount serviceAccountName nodeName hostname subdomain priorityClassName",
    _complete_spec,
    containers=[_Container],
    initContainers=[_Container],
    volumes=[_Volume],
    resources=_Resources,
    overhead=_RESOURCES,
    nodeSelector=_MAP,
    affinity=_struct(
        nodeAffinity=_NodeAffinity, podAffinity=_PodAffinity, podAntiAffinity=_PodAffinity
    ),
    tolerations=[_struct("key operator value effect", tolerationSeconds=_SET)],
    topologySpreadConstraints=[_Spread],
    schedulerName="default-scheduler",
    schedulingGates=[_Named],
    resourceClaims=[_struct("name", **_pointers("resourceClaimName resourceClaimTemplateName"))],
    restartPolicy="Always",
    terminationGracePeriodSeconds=30,
    dnsPolicy="ClusterFirst",
    dnsConfig=_struct(nameservers=[str], searches=[str], options=[_struct("name", value=_SET)]),
    hostAliases=[_struct("ip", hostnames=[str])],
    hostNetwork=False,
    hostPID=False,
    hostIPC=False,
    imagePullSecrets=[_Named],
    readinessGates=[_struct("conditionType")],
    os=_Named,
    securityContext=_struct(
        **_SECURITY,
        **_pointers("fsGroup fsGroupChangePolicy supplementalGroupsPolicy seLinuxChangePolicy"),
        supplementalGroups=[int],
        sysctls=[_struct("name value")],
    )(),
    **_pointers(
        """activeDeadlineSeconds automountServiceAccountToken enableServiceLinks hostnameOverride
        hostUsers preemptionPolicy priority runtimeClassName setHostnameAsFQDN
        shareProcessNamespace"""
    ),
)
