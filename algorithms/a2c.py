"""A2C: the synchronous form of Mnih et al. 2016, "Asynchronous methods for deep reinforcement
learning"."""

from oarlock.algorithms.batch import Batch, Metrics
from oarlock.algorithms.on_policy import OnPolicyAlgorithm
from oarlock.compiler import compile


class A2C(OnPolicyAlgorithm):
    """With its defaults, PARL's A2C: summed losses, Adam, and gradients clipped at 40."""

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        policy, values, _ = self.policy_and_values(batch.obs, batch.mask, batch.memory, batch.keep)
        policy_loss = -self.reduce(batch, policy.log_prob(batch.action) * batch.advantages)
        value_loss = self.reduce(batch, self.value_loss(values, batch.target_values, batch.values))
        entropy = self.reduce(batch, policy.entropy())

        actor_loss = policy_loss - entropy * batch.entropy_bonus + self.bounds_loss(batch, policy)
        total = self.minimise(actor_loss, self.vf_loss_coeff * value_loss, batch.learning_rate)
        return {
            "total_loss": total,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
        }
