"""A deterministic actor for each agent, with no critic."""

from collections.abc import Sequence

from paddle import Tensor

from oarlock.envs import Team
from oarlock.models.base import TeamModel
from oarlock.models.mlp import Seed
from oarlock.models.network import Images, Network
from oarlock.models.sharing import like_agents


class ActorModel(TeamModel):
    """The actors of a ``MADDPGModel`` alone, with the same options."""

    stacked = compiles = True

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (128, 128),
        *,
        share_actor: bool = False,
        convolutions: Images = "auto",
        seed: Seed = None,
    ) -> None:
        super().__init__(team)
        self._convolutions = convolutions
        self.actor = Network.for_each_agent(
            *(team, hidden, self.action_head.sizes),
            convolutions=convolutions,
            weight_sets=like_agents(team) if share_actor else None,
            output_scale=0.1,
            seed=seed,
        )

    def policy(self, obs: Tensor) -> Tensor:
        """[batch, action_size]: continuous actions in [-1, 1], and logits for discrete ones."""
        return self.action_head.squash(self.actor(obs))

    def alone(self, agent: int) -> "ActorModel":
        team = self.team.only(agent)
        model = ActorModel(team, self.actor.hidden, convolutions=self._convolutions, seed=0)
        self.actor.copy_member(agent, model.actor)
        return model

    def best_scores(self, obs: Tensor, memory: None) -> tuple[Tensor, None]:
        return self.policy(obs), None
