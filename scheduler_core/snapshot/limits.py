"""How much input is read. docs/input.md states the same figures."""

MAX_FILE_BYTES = 4 * 2**30
MAX_SMALL_FILE_BYTES = 16 * 2**20
MAX_FILES = 2_000_000

MAX_LIST_DEPTH = 8
MAX_ARCHIVE_DEPTH = 4

# Real dumps compress 10 to 100 times; a run of one byte, 1,000 times and more.
FREE_EXPANSION_BYTES = 64 * 2**20
MAX_EXPANSION_RATIO = 500
MAX_EXPANDED_BYTES = 32 * 2**30

FREE_ALIAS_BYTES = 16 * 2**20
MAX_ALIAS_RATIO = 20


def size_text(size_bytes: int) -> str:
    return f"{size_bytes // 2**30} GiB" if size_bytes >= 2**30 else f"{size_bytes // 2**20} MiB"
