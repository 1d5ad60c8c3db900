"""What a user's callback is given."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oarlock.agents import Agent


class Report:
    """A line of metrics that is about to be written. A callback may add numbers to ``metrics``."""

    def __init__(self, metrics: dict[str, Any], agent: "Agent") -> None:
        self.metrics, self.agent = metrics, agent
        self.step: int = metrics["step"]
        self.stopped = False

    def stop(self) -> None:
        """Ends the run at this step, with a checkpoint and an evaluation."""
        self.stopped = True


Callback = Callable[[Report], object]
