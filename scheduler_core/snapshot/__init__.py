"""Reading and writing cluster dumps."""

from scheduler_core.snapshot.configs import parse_documents, read_documents
from scheduler_core.snapshot.loading import load, load_stream, load_streams, loads
from scheduler_core.snapshot.missing import FETCH_COMMAND, Gap, gaps
from scheduler_core.snapshot.stored import SUFFIX, dumps

__all__ = [
    "FETCH_COMMAND",
    "SUFFIX",
    "Gap",
    "dumps",
    "gaps",
    "load",
    "load_stream",
    "load_streams",
    "loads",
    "parse_documents",
    "read_documents",
]
