"""What this machine can run joins on."""

from dataclasses import dataclass
from typing import Any

from nearjoin import _native


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Devices:
    """A report on the CPU and the GPUs. Printed, it says what was found and what is missing.

    Attributes:
        has_gpu: Whether ``device="gpu"`` can be used.
        details: The report as plain data, whose keys may change.

    >>> "cpu" in str(devices()).lower()
    True
    """

    has_gpu: bool
    details: dict[str, Any]
    _text: str

    def __repr__(self) -> str:
        return self._text.rstrip()


def devices() -> Devices:
    """Looks for the devices that a join can use. This starts the CUDA driver, if there is one.

    >>> device = "gpu" if devices().has_gpu else "cpu"
    """
    return Devices(*_native.devices())
