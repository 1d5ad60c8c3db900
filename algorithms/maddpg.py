"""MADDPG: Lowe et al. 2017, "Multi-agent actor-critic for mixed cooperative-competitive
environments"."""

from paddle import Tensor

from oarlock.algorithms.batch import Batch
from oarlock.algorithms.ddpg import DDPG


class MADDPG(DDPG):
    """DDPG for a whole team, with critics that may see every agent.

    The critic loss (the paper's equation 6) is DDPG's on joint rows. Only the actor loss differs.
    """

    model_methods = (*DDPG.model_methods, "value_of_own_action")
    central_critics = True

    def policy_value(self, batch: Batch, action: Tensor) -> Tensor:
        """Equation 5: Q_i(x, a_1, ..., a_N) at a_i = mu_i(o_i), the others' actions as replayed.

        So actor i is moved by critic i alone.
        """
        return self.model.value_of_own_action(batch.obs, batch.action, action)
