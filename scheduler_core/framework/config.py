"""KubeSchedulerConfiguration v1, as it is written."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from scheduler_core.model.meta import Count, Name

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"

Percentage = Annotated[int, Meta(ge=0, le=100)]


class Section(
    msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True
):
    """Like kube-scheduler, we refuse a field we don't know: it is nearly always a slip."""


class PluginEntry(Section, frozen=True):
    name: Name
    weight: Count = 0


class PluginSet(Section, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class Plugins(Section, frozen=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()

    def by_point(self) -> dict[str, PluginSet]:
        return {f.encode_name: getattr(self, f.name) for f in msgspec.structs.fields(self)}


class PluginConfig(Section, frozen=True):
    name: Name
    args: dict[str, Any] = {}


class ProfileConfig(Section, frozen=True):
    scheduler_name: str = ""
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()


class TLSConfig(Section, frozen=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: str = ""
    key_data: str = ""
    ca_data: str = ""


class ManagedResource(Section, frozen=True):
    name: Name
    ignored_by_scheduler: bool = False


class ExtenderConfig(Section, frozen=True):
    url_prefix: str = ""
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    bind_verb: str = ""
    weight: Count = 0
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: TLSConfig = TLSConfig()
    http_timeout: str = ""
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False


class SchedulerConfig(Section, frozen=True):
    """The default instance is kube-scheduler started with no config at all."""

    profiles: tuple[ProfileConfig, ...] = ()
    extenders: tuple[ExtenderConfig, ...] = ()
    parallelism: Annotated[int, Meta(ge=1)] = 16
    percentage_of_nodes_to_score: Percentage | None = None
    pod_initial_backoff_seconds: Annotated[int, Meta(ge=1)] = 1
    pod_max_backoff_seconds: Annotated[int, Meta(ge=1)] = 10
    # These concern the process, not its decisions.
    leader_election: dict[str, Any] = {}
    client_connection: dict[str, Any] = {}
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False
