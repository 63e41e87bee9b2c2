"""A process that runs tasks in turn, so that a crash or a hang costs only the task."""

import multiprocessing
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any


def _context() -> Any:
    """A fork of a process that has only imported the harness is as fresh as a new one, and much quicker."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["bench.timing.measure_keys"])
    return multiprocessing.get_context("forkserver")


class TaskFailed(Exception):
    """The task raised an exception, ran out of time, or took its process down."""


class OutOfTime(TaskFailed):
    pass


class Worker:
    """Starts its process on demand. A failure ends the process, since a CUDA error would outlast the task.

    Given a folder, the process imports nearjoin from there.
    """

    def __init__(self, package: Path | None = None) -> None:
        self._package = package
        self._running: tuple[BaseProcess, Connection] | None = None

    def run(self, task: Callable[[], Any], seconds: float | None = None) -> Any:
        """What the task returns, within `seconds`."""
        if self._running is None:
            context = multiprocessing.get_context("spawn") if self._package else _context()
            ours, theirs = context.Pipe()
            self._running = context.Process(target=_serve, args=(theirs, self._package)), ours
            self._running[0].start()
            theirs.close()
        process, connection = self._running
        try:
            connection.send(task)
            if not connection.poll(seconds):
                self.close()
                raise OutOfTime(f"over {seconds:g} s")
            fault, result = connection.recv()
        except (EOFError, OSError):
            process.join()
            fault = f"its process ended with status {process.exitcode}"
        if fault:
            self.close()
            raise TaskFailed(fault)
        return result

    def close(self) -> None:
        if self._running is not None:
            (process, connection), self._running = self._running, None
            process.kill()
            process.join()
            connection.close()


def run_apart(task: Callable[[], Any], seconds: float | None = None) -> Any:
    """What the task returns in a fresh process."""
    with closing(Worker()) as worker:
        return worker.run(task, seconds)


def _serve(connection: Connection, package: Path | None) -> None:
    if package:
        sys.path.insert(0, str(package))
    with suppress(EOFError):
        while True:
            task = connection.recv()
            try:
                connection.send((None, task()))
            except Exception as error:
                connection.send((f"{type(error).__name__}: {error}", None))
