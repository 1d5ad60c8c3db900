"""Progress: a live bar on a terminal or in a notebook, and plain lines elsewhere."""

import html
import importlib
import sys
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

import rich.console
import rich.progress

from oarlock.errors import readable, wins_and_losses

RATE_SECONDS = 10.0  # the displayed speed averages over about this window
# Show the time left only after one of these is reached: compilation skews early estimates.
SETTLED_SHARE, SETTLED_SECONDS = 0.1, 30.0


class Display:
    """Plain lines, for a file or a pipe. ``parts`` are the share done, then the other figures."""

    seconds = 10.0  # between updates

    def show(self, step: int, parts: list[str]) -> None:
        print(parts[0], f"step {step:,}", *parts[1:], sep="  ", file=sys.stderr, flush=True)

    def close(self) -> None:
        pass


class _Console(rich.console.Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would end the process


class TerminalBar(Display):
    seconds = 0.2

    def __init__(self, step: int, total_steps: int) -> None:
        self.bar = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=None),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=_Console(stderr=True),
            auto_refresh=False,  # a refreshing thread would fight training for the GIL
        )
        self.task = self.bar.add_task("starting", total=total_steps, completed=step)
        self.bar.start()

    def show(self, step: int, parts: list[str]) -> None:
        self.bar.update(self.task, completed=step, description="  ".join(parts), refresh=True)

    def close(self) -> None:
        self.bar.stop()


class NotebookBar(Display):
    """One output that is updated in place. It needs no widgets, so a saved notebook shows it."""

    seconds = 0.5

    def __init__(self, step: int, total_steps: int) -> None:
        self.total_steps = total_steps
        display = importlib.import_module("IPython.display").display
        self.output = display(self._content(step, "starting"), raw=True, display_id=True)

    def show(self, step: int, parts: list[str]) -> None:
        self.output.update(self._content(step, "  ".join(parts)), raw=True)

    def _content(self, step: int, text: str) -> dict[str, str]:
        bar = f'<progress value="{step}" max="{self.total_steps}"></progress>'
        figures = f'<span style="white-space: pre">  {html.escape(text)}</span>'
        return {"text/html": bar + figures, "text/plain": text}


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Progress:
    def __init__(self, total_steps: int, shown: bool = True) -> None:
        self.total_steps = total_steps
        self.shown = shown and sys.stderr is not None
        self.score: float | None = None
        self.random: float | None = None  # the score of random play
        self.games: Mapping[str, float] | None = None  # in a zero-sum game, against random play
        self.limit: str | None = None  # on a cluster, the bottleneck: the learner or the workers
        self.marks = deque([(time.monotonic(), 0)])  # (time, step)
        self.began, self.first_step = self.marks[0]
        self.display = Display()

    def say(self, text: str) -> None:
        """Prints a separate line, above any bar."""
        if self.shown:
            with _harmless():
                print(text, file=sys.stdout if _in_notebook() else sys.stderr, flush=True)

    def start(self, step: int) -> None:
        self.marks = deque([(time.monotonic(), step)])
        self.began, self.first_step = self.marks[0]
        with _harmless():
            if self.shown and _in_notebook():
                self.display = NotebookBar(step, self.total_steps)
            elif self.shown and sys.stderr.isatty():
                self.display = TerminalBar(step, self.total_steps)

    def wants_update(self) -> bool:
        return self.shown and time.monotonic() - self.marks[-1][0] >= self.display.seconds

    def evaluated(
        self, score: float, random: float | None = None, games: Mapping[str, float] | None = None
    ) -> None:
        self.score, self.random, self.games = score, random, games

    def update(self, step: int, recent_return: float | None) -> None:
        now = time.monotonic()
        while len(self.marks) > 1 and now - self.marks[1][0] >= RATE_SECONDS:
            self.marks.popleft()
        rate = (step - self.marks[0][1]) / max(now - self.marks[0][0], 1e-9)
        self.marks.append((now, step))
        left = timedelta(seconds=round(max(self.total_steps - step, 0) / max(rate, 1e-3)))
        parts = [f"{min(step / self.total_steps, 1):4.0%}", f"{rate:,.0f} steps/s"]
        share = (step - self.first_step) / max(self.total_steps - self.first_step, 1)
        has_settled = now - self.began >= SETTLED_SECONDS and self.marks[0][1] > self.first_step
        if share >= SETTLED_SHARE or has_settled:
            parts.append(f"{left} left")
        parts += [] if recent_return is None else [f"return {readable(recent_return)}"]
        if self.games is not None:
            parts.append(f"against random play: {wins_and_losses(self.games)}")
        else:
            parts += [] if self.score is None else [f"eval {readable(self.score)}"]
            parts += [] if self.random is None else [f"random {readable(self.random)}"]
        parts += [] if self.limit is None else [f"limit: {self.limit}"]
        with _harmless():
            self.display.show(step, parts)

    def close(self, step: int, recent_return: float | None) -> None:
        if self.shown and step >= self.total_steps:
            self.update(step, recent_return)
        with _harmless():
            self.display.close()


def _harmless() -> suppress:
    """A stream that is closed, full or hung up must not end the run."""
    return suppress(OSError, ValueError)
