"""Reading and writing cluster dumps."""

from scheduler_core.snapshot.loading import load, parse_documents, read_documents

__all__ = ["load", "parse_documents", "read_documents"]
