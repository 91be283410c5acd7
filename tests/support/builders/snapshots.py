"""Ways to save objects, and to load them again."""

import io
import json
import tarfile
import zipfile

from scheduler_core.snapshot import load_streams
from scheduler_core.snapshot.files import Limits


def as_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content, indent=2)).encode()


def loaded(content, **limits):
    return load_streams([(io.BytesIO(as_bytes(content)), "dump")], Limits(**limits))


def names(snapshot):
    return sorted(f"{obj.kind} {obj.name}" for obj in snapshot.objects)


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(as_bytes(content))
    return root


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return packed.getvalue()


def tarred(files, mode="w:gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(as_bytes(content))
            archive.addfile(member, io.BytesIO(as_bytes(content)))
    return packed.getvalue()
