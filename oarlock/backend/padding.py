"""Whether the convolutions that are being built pad their images.

It is a context variable, not an argument, so that the config key ``pad_images`` also reaches a
``ConvNet`` inside a user's own Model.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

pads_images: ContextVar[bool] = ContextVar("pads_images", default=True)


@contextmanager
def image_padding(on: bool) -> Iterator[None]:
    """Networks that are built in this block pad their images, or do not."""
    token = pads_images.set(on)
    try:
        yield
    finally:
        pads_images.reset(token)
