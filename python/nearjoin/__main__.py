"""The ``nearjoin`` command. It starts in the state that a Rust program would, and imports no NumPy."""

import os
import sys

from nearjoin import _native


def main() -> int:
    # A result's file must not get the number of a closed standard stream, or messages would land in it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    return _native.command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
