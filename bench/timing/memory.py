"""The resident memory of this process, where Linux reports it, and the limit that a join must keep to."""

import re
from pathlib import Path


def limit(input_bytes: int, rows: int, result_bytes: int) -> int:
    """Three times the input, 64 bytes a row, 256 MB, and one and a half times a result held in memory."""
    return 3 * input_bytes + 64 * rows + 256_000_000 + result_bytes * 3 // 2


def resident() -> int | None:
    """The bytes resident now."""
    return _status("VmRSS")


def peak() -> int | None:
    """The most bytes resident since `reset_peak`."""
    return _status("VmHWM")


def reset_peak() -> bool:
    """Returns whether the system allowed it."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return False
    return True


def _status(field: str) -> int | None:
    try:
        status = Path("/proc/self/status").read_text()
    except OSError:
        return None
    match = re.search(rf"^{field}:\s*(\d+) kB", status, re.MULTILINE)
    return int(match[1]) * 1024 if match else None
