"""Scripts that run in a process of their own."""

import os
import subprocess
import sys
import textwrap

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import nearjoin as nj
points = np.random.default_rng(0).random((20_000, 3))

def interrupt(call, delay):
    # The signal comes from a Python thread, which can run only if the call has released the GIL.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        call()
    except KeyboardInterrupt:
        late = time.monotonic() - start - delay
        assert late < 1, f"stopped {late:.2f} s after the signal"
    else:
        sys.exit("the call ended before the signal")
"""


def run_script(body):
    """Runs in a process of its own, so that a hang or a stray signal cannot harm the other tests."""
    script = PRELUDE + textwrap.dedent(body)
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert finished.returncode == 0, finished.stderr
