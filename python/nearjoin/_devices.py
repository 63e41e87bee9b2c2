"""What this machine can run joins on."""

import os
import sys
from dataclasses import dataclass
from typing import Any

from nearjoin import _native

# Where NVIDIA's wheels for CUDA 13 and 12 put the run-time compiler.
_COMPILER_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")


@dataclass(frozen=True, repr=False)
class Devices:
    """A report on the CPU and the GPUs. Printed, it says what was found and what is missing.

    Attributes:
        has_gpu: Whether ``device="gpu"`` can be used.
        details: The report as plain data.
    """

    has_gpu: bool
    details: dict[str, Any]
    _text: str

    def __repr__(self) -> str:
        return self._text.rstrip()


def devices() -> Devices:
    """Looks for the devices that a join can use. This starts the CUDA driver, if there is one."""
    return Devices(*_native.devices())


def register_compiler_wheels() -> None:
    """Lets the engine find NVRTC in an installed wheel. Nothing is loaded until a GPU is used."""
    for entry in sys.path:
        for folder in _COMPILER_FOLDERS:
            path = os.path.join(entry, folder)
            if os.path.isdir(path):
                _native.add_compiler_directory(os.path.abspath(path))
