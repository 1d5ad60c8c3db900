"""Reading a state of format 1, which had every attribute under its own name.

Format 2 took over its names for all that changes. What is left over is the settings below. A class
that still has one takes it, since a user's code may have moved it; any other must not mistake it
for an attribute of the user's.
"""

from oarlock.state.names import assigned

SETTINGS = {
    "Agent": "training",
    "DDPGAgent": "noise_probability warmup_steps",
    "A2CAgent": "frame_shape",
    "PPOAgent": "epochs minibatches",
    "GaussianNoise": "sigma",
    "OUNoise": "theta dt",
    "DDPG": "gamma tau huber reward_scale logit_penalty",
    "TD3": "policy_noise noise_clip policy_freq",
    "A2C": "vf_loss_coeff mean_losses",
    "PPO": "clip_range",
    "Adam": "learning_rate max_grad_norm betas epsilon",
    "ReplayLearner": "batch_size warmup_steps updates_per_step",
    "RolloutLearner": "gamma gae_lambda normalise_advantages reward_scale centring_steps",
    "PrioritisedReplayBuffer": "alpha",
    "NStepWindow": "steps gamma",
}


def is_retired(kind: type, name: str) -> bool:
    """Whether this is a setting of format 1 that the class does not have."""
    ours = (base.__name__ for base in kind.__mro__ if base.__module__.startswith("oarlock."))
    was_setting = any(name in SETTINGS.get(base, "").split() for base in ours)
    return was_setting and not any(name in assigned(base) for base in kind.__mro__)
