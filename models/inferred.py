"""Approximations of a team's policies, to be fitted to what its agents were seen to do."""

from collections.abc import Sequence

from paddle import Tensor

from oarlock.envs import Team
from oarlock.models.base import TeamModel
from oarlock.models.distributions import Distribution
from oarlock.models.mlp import Seed
from oarlock.models.network import Images, Network

LOG_STD_RANGE = (-4.0, 1.0)  # actions clipped to the bounds would drive log_std to -inf


class InferredPolicies(TeamModel):
    """For each agent, a softmax over its choices and a normal for its continuous values."""

    def __init__(
        self, team: Team, hidden: Sequence[int], convolutions: Images = None, seed: Seed = None
    ) -> None:
        super().__init__(team)
        outputs = [2 * action.size for action in team.actions]
        self.network = Network.for_each_agent(
            team, hidden, outputs, convolutions=convolutions, output_scale=0.1, seed=seed
        )

    def forward(self, obs: Tensor, mask: Tensor | None = None) -> Distribution:
        pairs = self.network(obs[:, : self.team.obs_size]).reshape([-1, self.team.action_size, 2])
        output, log_std = self.action_head.squash(pairs[:, :, 0]), pairs[:, :, 1]
        return Distribution(self.action_head, output, log_std.clip(*LOG_STD_RANGE), mask)
