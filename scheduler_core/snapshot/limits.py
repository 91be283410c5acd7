"""How much input is read. docs/input.md states the same figures."""

MAX_FILE_BYTES = 4 * 2**30
MAX_SMALL_FILE_BYTES = 16 * 2**20


def size_text(size_bytes: int) -> str:
    return f"{size_bytes // 2**30} GiB" if size_bytes >= 2**30 else f"{size_bytes // 2**20} MiB"
