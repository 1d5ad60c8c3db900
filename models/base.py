"""The base of every Model."""

from collections.abc import Sequence

from oarlock.bridge import bases


class Model(bases.Model):
    """Defines networks. A ``parl.Model``, and so a ``paddle.nn.Layer``."""

    #: True when the first axis of every parameter runs over agents, to be clipped one by one.
    stacked = False
    #: Sublayers that only learning needs, and that are not sent to a cluster's workers.
    learning_only: Sequence[str] = ()
    #: True when its critics take rows that go on, after the observations, with the env's state.
    reads_state = False
    #: The width of its memory. With any, it has ``unroll(obs, memory, keep)``, as MAPPOModel does.
    memory_size = 0
