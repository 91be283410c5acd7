"""The volume sources of pods and PersistentVolumes, and the spec of a PVC."""

from msgspec import field

from scheduler_core.model.meta import Name, ObjectMeta, Struct
from scheduler_core.model.quantity import ResourceList
from scheduler_core.model.selectors import LabelSelector


class PresenceOnly(Struct, frozen=True):
    """A volume source whose fields are not kept: only its presence matters."""


class EmptyDir(Struct, frozen=True):
    medium: str = ""


class GCEDisk(Struct, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class DiskByID(Struct, frozen=True):
    volume_id: str = field(default="", name="volumeID")


class AzureDisk(Struct, frozen=True):
    disk_uri: str = field(default="", name="diskURI")


class ISCSIDisk(Struct, frozen=True):
    iqn: str = ""
    read_only: bool = False


class RBDDisk(Struct, frozen=True):
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class CloudDisks(Struct, frozen=True):
    """The in-tree sources that a CSI driver now serves, and whose attachments are limited."""

    aws_elastic_block_store: DiskByID | None = None
    gce_persistent_disk: GCEDisk | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskByID | None = None
    portworx_volume: DiskByID | None = None

    @property
    def cloud_disk(self) -> tuple[str, str] | None:
        """The in-tree plugin's name and the disk's identity."""
        if self.aws_elastic_block_store:
            return "kubernetes.io/aws-ebs", self.aws_elastic_block_store.volume_id
        if self.gce_persistent_disk:
            return "kubernetes.io/gce-pd", self.gce_persistent_disk.pd_name
        if self.azure_disk:
            return "kubernetes.io/azure-disk", self.azure_disk.disk_uri
        if self.cinder:
            return "kubernetes.io/cinder", self.cinder.volume_id
        if self.portworx_volume:
            return "kubernetes.io/portworx-volume", self.portworx_volume.volume_id
        return None


class PVCResources(Struct, frozen=True):
    requests: ResourceList = {}


class PersistentVolumeClaimSpec(Struct, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: PVCResources = PVCResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class PVCTemplate(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()


class PVCVolumeSource(Struct, frozen=True):
    claim_name: Name


class EphemeralSource(Struct, frozen=True):
    volume_claim_template: PVCTemplate = PVCTemplate()


class ImageSource(Struct, frozen=True):
    reference: str = ""


class Volume(CloudDisks, frozen=True):
    name: str = ""
    persistent_volume_claim: PVCVolumeSource | None = None
    ephemeral: EphemeralSource | None = None
    iscsi: ISCSIDisk | None = None
    rbd: RBDDisk | None = None
    image: ImageSource | None = None
    empty_dir: EmptyDir | None = None
    host_path: PresenceOnly | None = None
