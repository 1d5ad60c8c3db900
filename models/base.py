"""The base of every Model."""

from oarlock.bridge import bases


class Model(bases.Model):
    """Defines networks. A ``parl.Model``, and so a ``paddle.nn.Layer``."""

    #: True when the first axis of every parameter runs over agents, to be clipped one by one.
    stacked = False
