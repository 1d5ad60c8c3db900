"""QPLEX: Wang et al. 2021, "QPLEX: duplex dueling multi-agent Q-learning".

The team's value is the sum of its agents' best values, plus their advantages with positive weights.
The weights depend on the joint action, so it can learn payoffs that QMIX's monotonic mixer cannot.
Each agent's best action is still the team's.
"""

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn.functional import sigmoid

from oarlock import InputError
from oarlock.algorithms import VDN
from oarlock.envs import Team
from oarlock.models import MLP, Images, Mixer, Seed


class DuplexMixer(Mixer):
    """Gives the weights of the paper's figure 1, by networks whose layers are ``hidden`` wide."""

    def __init__(
        self,
        team: Team,
        heads: int = 4,
        hidden: int = 64,
        *,
        convolutions: Images = None,
        seed: Seed = None,
    ) -> None:
        rng = np.random.default_rng(seed)
        super().__init__(team, hidden, convolutions=convolutions, seed=rng)
        self.agents, self.heads = len(team), heads
        self.transformation = MLP(self.state_size, [hidden], 2 * len(team), seed=rng)
        self.of_state = MLP(self.state_size, [hidden], heads * (1 + len(team)), seed=rng)
        widths = [self.state_size, team.action_size]
        self.of_action = MLP(widths, [hidden, hidden], heads * (1 + len(team)), seed=rng)

    def forward(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each agent's scale, bias and lambda, [B, N], and the joint action's cost, [B, 1].

        All but the bias are positive.
        """
        state, by_head = self.global_state(obs), [-1, self.heads, 1 + self.agents]
        scale, bias = self.transformation(state).split(2, axis=1)
        keys, agents = self.of_state(state).reshape(by_head).split([1, self.agents], axis=2)
        costs, actions = self.of_action(state, action).reshape(by_head).split([1, self.agents], 2)
        lambdas = (keys.abs() * sigmoid(agents) * sigmoid(actions)).sum(axis=1)  # equation 10
        return scale.abs() + 1e-10, bias, lambdas, costs.clip(-15, 15).exp().mean(axis=1)


class QPLEX(VDN):
    """The model is a ``DQNModel`` to which a ``DuplexMixer`` has been added."""

    def action_values(
        self, model: paddle.nn.Layer, q: Tensor, action: Tensor, obs: Tensor, mask: Tensor | None
    ) -> Tensor:
        head = self.head_for(action)
        present, greedy = head.by_agent(action).clip(max=1), head.best(q, mask)
        chosen, best = head.by_agent(q * action), head.by_agent(q * greedy)
        scale, bias, lambdas, cost = model.mixer(obs, action)

        # Equation 7 transforms each agent's Q, and equation 11 weighs its advantage.
        values, advantages = scale * chosen + bias, (scale * (chosen - best)).detach()
        value = ((values + (lambdas - 1) * advantages) * present).sum(axis=1, keepdim=True)

        # Not in the paper: a joint action that is not the greedy one also has a cost of its own.
        # Without it, lambda must grow without bound before an agent can change its best action.
        strays = (action * (1 - greedy)).sum(axis=1, keepdim=True).clip(max=1)
        return value - cost * strays

    def check_fit(self, team: Team, name: str) -> None:
        super().check_fit(team, name)
        if not any(isinstance(layer, DuplexMixer) for layer in self.model.sublayers()):
            raise InputError(f"model: {name} has no DuplexMixer. Give it one with add_mixer().")
