"""NVIDIA's wheels of the run-time compiler, which the extras ``cuda13`` and ``cuda12`` install."""

import os
import sys

from nearjoin import _native

# On Linux, and then on Windows.
_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "nvidia/cu13/bin/x86_64", "nvidia/cuda_nvrtc/bin")


def register_wheels() -> None:
    """Tells the engine where they are. It loads one that suits the driver, and only when a GPU is used."""
    for entry in sys.path:
        for folder in _FOLDERS:
            path = os.path.join(entry, folder)
            if os.path.isdir(path):
                _native.add_compiler_directory(os.path.abspath(path))
