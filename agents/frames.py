"""What an agent does with the convolutional trunks of its model."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import paddle

from oarlock.kernels.conv import Recording
from oarlock.models import ConvNet


class Trunks:
    """A model's ``ConvNet`` layers. It may have none."""

    def __init__(self, model: paddle.nn.Layer) -> None:
        layers = model.sublayers(include_self=True)
        self.layers = [layer for layer in layers if isinstance(layer, ConvNet)]

    def centre_on(self, mean_frame: np.ndarray) -> None:
        """Subtracts this from every frame, so that a trunk sees only what moves."""
        for trunk in self.layers:
            trunk.centre_on(mean_frame)
        self.forget()

    def record(self, rows: int) -> None:
        """Keeps the forward passes on the last ``rows`` frames, so that one update can reuse them.

        It is for a loop in which only the agent's own methods change the weights.
        """
        for trunk in self.layers:
            trunk.recording = Recording(trunk.geometry, rows)

    def forget(self) -> None:
        """Drops what was recorded, since the weights have changed."""
        for recording in self._recordings():
            recording.filled = 0

    @contextmanager
    def not_recording(self) -> Iterator[None]:
        """For passes that are no part of a rollout, such as those of an evaluation."""
        before = [(recording, recording.filled) for recording in self._recordings()]
        yield
        for recording, filled in before:
            recording.filled = filled

    def _recordings(self) -> list[Recording]:
        return [trunk.recording for trunk in self.layers if trunk.recording is not None]
