"""The bases of every Model."""

from collections.abc import Sequence

import numpy as np
from paddle import Tensor

from oarlock.bridge import bases
from oarlock.envs import ActionShape, Team
from oarlock.errors import InputError
from oarlock.models.actions import ActionHead


class Model(bases.Model):
    """Defines networks. A ``parl.Model``, and so a ``paddle.nn.Layer``."""

    #: Whether every parameter's first axis indexes agents. Gradients are then clipped per agent.
    stacked = False
    #: Sublayers that only learning needs. They are not sent to a cluster's workers.
    learning_only: Sequence[str] = ()
    #: Whether its critics take rows in which the env's global state follows the observations.
    reads_state = False
    #: The width of its hidden state. With any, it has ``unroll(obs, memory, keep)``.
    memory_size = 0
    #: Whether built-in algorithms may compile it by default. Each of its layers must say so.
    compiles = False


class TeamModel(Model):
    """A Model that knows its team. Its inputs and outputs are joint rows, agents side by side."""

    #: Whether a critic sees more than its own agent.
    has_central_critics = False

    def __init__(self, team: Team) -> None:
        super().__init__()
        if not isinstance(team, Team):
            raise InputError(
                f"A model's first argument is a Team, not {team!r}: make_envs(...).team, or "
                'Team(["agent"], [obs_dim], [ActionShape(act_dim)]) from oarlock.envs.'
            )
        self.team, self.action_head = team, ActionHead(team.actions)

    def head_for(self, usual: ActionShape) -> ActionHead:
        """Returns ``action_head``. A plain PARL model has none: its adapter uses ``usual``."""
        return self.action_head

    def memory_owners(self) -> np.ndarray:
        """The agent to which each column of the hidden state belongs."""
        return np.arange(len(self.team)).repeat(self.memory_size // len(self.team))

    def alone(self, agent: int) -> "TeamModel | None":
        """A model with a copy of that agent's actor alone, which makes its export smaller."""
        return None

    def best_scores(self, obs: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The greedy action's scores and the next hidden state. Only for models from ``alone``."""
        raise NotImplementedError
