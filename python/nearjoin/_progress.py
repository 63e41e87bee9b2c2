"""The progress of a join, on ``sys.stderr``. The extension module drives it from the calling thread."""

import contextlib
import os
import sys
import time

DELAY = 0.5
"""A join that ends within so many seconds shows nothing."""
_REDRAW = 0.2
_WIDTH = 72


class Bar:
    """One line that is redrawn in a terminal or a notebook. Anywhere else, a new line for each tenth."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._width = _redrawable_width()
        self._due = DELAY
        self._shown: float | None = None

    def update(self, fraction: float) -> None:
        seconds = time.monotonic() - self._start
        # The engine's estimate may reach the end before the join does.
        fraction = min(fraction, 0.99)
        is_news = self._width or self._shown is None or int(10 * fraction) > int(10 * self._shown)
        if seconds >= self._due and is_news:
            self._due, self._shown = seconds + _REDRAW, fraction
            left = f", {_clock(seconds / fraction - seconds)} left" if fraction >= 0.01 else ""
            self._draw(fraction, _clock(seconds) + left, end="")

    def close(self, finished: bool) -> None:
        """Ends the line, if there is one."""
        shown, self._shown, self._due = self._shown, None, float("inf")
        if shown is not None:
            note = _clock(time.monotonic() - self._start) + ("" if finished else ", stopped")
            self._draw(1 if finished else shown, note, end="\n")

    def _draw(self, fraction: float, note: str, *, end: str) -> None:
        text = f"{int(100 * fraction):3}% {note}"
        if self._width:
            cells = self._width - 34
            bar = f"[{'=' * int(cells * fraction):{cells}}] " if cells >= 5 else ""
            # A notebook knows no escape codes, so spaces wipe what the last line left.
            line = f"\r{'nearjoin ' + bar + text:{self._width}.{self._width}}{end}"
        else:
            line = f"nearjoin {text}\n"
        # A stream that is closed, full or absent is no reason to lose the join.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(line)
            sys.stderr.flush()


def _redrawable_width() -> int:
    """The columns to fill, or 0 if a carriage return would not start the line again."""
    if type(sys.stderr).__module__.partition(".")[0] == "ipykernel":
        return _WIDTH
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if sys.stderr.isatty():
            # Writing to the last column would wrap. A terminal may not know its size.
            return min(_WIDTH, (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1)
    return 0


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
