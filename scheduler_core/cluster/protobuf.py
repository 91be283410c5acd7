"""Just enough of Kubernetes' binary encoding to add to an object without reading it."""

from scheduler_core.cluster.connection import ClusterError

MEDIA_TYPE = "application/vnd.kubernetes.protobuf"

_MAGIC = b"k8s\0"
_LENGTH_DELIMITED = 2
_OBJECT = 2


def field(number: int, value: bytes | str) -> bytes:
    """A field that holds a string or a message."""
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(data)) + data


def extended(envelope: bytes, addition: bytes) -> bytes:
    """Fields put after a message are merged into it: lists grow, and single values are replaced."""
    # All the fields of the envelope are strings or messages.
    at = len(_MAGIC)
    while envelope.startswith(_MAGIC) and at < len(envelope):
        tag, after_tag = _read_varint(envelope, at)
        length, start = _read_varint(envelope, after_tag)
        end = start + length
        if tag >> 3 == _OBJECT:
            return envelope[:at] + field(_OBJECT, envelope[start:end] + addition) + envelope[end:]
        at = end
    raise ClusterError("the answer is not a Kubernetes object")


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise ClusterError("the answer is cut short")
