"""The base of every Algorithm."""

from oarlock.bridge import bases
from oarlock.state import Stateful


class Algorithm(bases.Algorithm, Stateful):
    """Defines losses and updates on tensors. A ``parl.Algorithm`` that can save all it holds."""

    _declared_state = "model"
