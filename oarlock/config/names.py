"""Other spellings of Oarlock's keys, and their names in other libraries."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from oarlock.config.reading import split_owners

# Keys of Stable-Baselines3, PARL and EPyMARL. Each maps to (Oarlock's candidate keys, a note). The
# first candidate that the algorithm has is used. The note says how the meaning differs, and is one
# string or a dict by candidate.
_OF_ALL_COPIES = "It counts the steps of all copies, where Stable-Baselines3 counts one copy's."
_FOREIGN: dict[str, tuple[str, str | dict[str, str]]] = {
    "total_timesteps n_timesteps t_max train_total_steps max_sample_steps max_timesteps "
    "max_train_steps steps": ("total_steps", ""),
    "max_episodes max_episode": ("total_steps", "It counts env steps, not episodes."),
    "algo alg": ("algorithm", ""),
    "env_name env_id env_args.key": ("env.id", ""),
    "env_kwargs env_args": ("env.kwargs", ""),
    "n_envs num_envs env_num batch_size_run": ("env.copies", ""),
    "env_wrapper wrapper_class": ("env.wrappers", ""),
    "n_stack": ("env.frame_stack", ""),
    "env_args.time_limit max_episode_steps max_step_per_episode": (
        "env.time_limit",
        "It cannot lengthen the env's own limit, which is an option in env.kwargs.",
    ),
    "reward_scalarisation": ("env.common_reward", ""),
    "use_cuda": ("device", "It is auto, cpu or gpu:N."),
    "actor_num": ("cluster.workers", ""),
    "master_address xparl_addr": ("cluster.address", ""),
    "test_interval test_every_steps": ("eval.every", ""),
    "eval_freq": ("eval.every", _OF_ALL_COPIES),
    "n_eval_episodes eval_episodes test_nepisode": ("eval.episodes", ""),
    "log_interval": ("log.every", "It counts env steps."),
    "save_model_interval": ("checkpoint.every", ""),
    "save_freq": ("checkpoint.every", _OF_ALL_COPIES),
    "buffer_size": ("replay.capacity", "It counts steps, where EPyMARL counts episodes."),
    "memory_size replay_buffer_size": ("replay.capacity", ""),
    "learning_starts memory_warmup_size": ("warmup_steps", ""),
    "train_freq gradient_steps learn_freq": (
        "updates_per_step",
        "It is gradient_steps / (train_freq * n_envs).",
    ),
    "n_steps": ("rollout_steps replay.n_step", ""),
    "sample_batch_steps step_nums": ("rollout_steps", ""),
    "q_nstep": (
        "replay.n_step gae_lambda",
        {"gae_lambda": "It is a weight, not a count: 1 - 1 / n looks about n steps ahead."},
    ),
    "lr learning_rate start_lr initial_lr": ("learning_rate actor_lr+critic_lr", ""),
    "actor_lr critic_lr": ("learning_rate", ""),
    "batch_size": (
        "minibatches rollout_steps",
        {
            "minibatches": "It is a count, not a size: rollout_steps * env.copies / batch_size.",
            "rollout_steps": "It counts each copy's steps: a batch is rollout_steps * env.copies.",
        },
    ),
    "num_minibatches": ("minibatches", ""),
    "n_epochs update_epochs ppo_epoch": ("epochs", ""),
    "lambda": ("gae_lambda td_lambda", ""),
    "ent_coef entropy_coef": (
        "entropy_bonus alpha",
        {"alpha": "It is only the first value, unless tune_alpha is false."},
    ),
    "entropy_coeff entropy_coeff_scheduler": ("entropy_bonus", "It is positive, unlike PARL's."),
    "vf_loss_coeff value_loss_coef": ("value_weight", ""),
    "vf_coef": ("value_weight", "It weighs half the squared error, so it is twice vf_coef."),
    "eps_clip clip_param": ("clip_range", ""),
    "clip_range_vf": ("value_clip", "With normalise_values it is in standard deviations."),
    "clip_rho_threshold": ("clip_rho", ""),
    "clip_pg_rho_threshold": ("clip_pg_rho", ""),
    "grad_norm_clip": ("max_grad_norm", ""),
    "normalise_advantage": ("normalise_advantages", "It is over a rollout, not a minibatch."),
    "norm_obs": ("normalise_obs", ""),
    "normalise": ("normalise_obs", "It leaves rewards as they are."),
    "standardise_rewards norm_reward": (
        "normalise_rewards normalise_values",
        {
            "normalise_rewards": "It divides by the spread of the rewards that are replayed.",
            "normalise_values": "It standardises the critics' returns, and not the rewards.",
        },
    ),
    "standardise_returns": ("normalise_values", ""),
    "net_arch policy_kwargs hidden_dim": ("hidden", "It is a list of widths, such as [64, 64]."),
    "use_rnn rnn_hidden_dim": ("recurrent", "It is the width of a GRU, or 0 for none."),
    "target_update_interval target_update_interval_or_tau update_target_steps": (
        "target_every tau",
        "Targets move by tau, and their interval counts updates.",
    ),
    "exploration_fraction exploration_initial_eps exploration_final_eps epsilon_start "
    "epsilon_finish epsilon_anneal_time e_greed e_greed_decrement": (
        "epsilon",
        "It is a schedule, such as {start: 1, end: 0.05, steps: 50_000}.",
    ),
    "double_q": ("double", ""),
    "mixing_embed_dim": ("mixer_width", ""),
    "hypernet_embed": ("mixer_hidden", ""),
    "action_noise expl_noise noise_std": ("noise.sigma", "It is for actions scaled to [-1, 1]."),
    "noise_type": ("noise.kind", ""),
    "policy_delay": ("policy_freq", ""),
    "target_policy_noise": ("policy_noise", ""),
    "target_noise_clip": ("noise_clip", ""),
    "prioritised_replay": ("replay.prioritised", ""),
}
FOREIGN = {name: ours for names, ours in _FOREIGN.items() for name in names.split()}


def plain(dotted: object) -> str:
    """A key's canonical spelling, which ignores case, American or British forms, and - or _."""
    return _plain(str(dotted))


@lru_cache(maxsize=1024)
def _plain(dotted: str) -> str:
    ours, theirs = split_owners(dotted)
    ours = re.sub(r"(?<!s)iz(?=e|ing|ation)", "is", ours.lower().replace("-", "_"))
    return ours.replace("centering", "centring") + theirs


def flattened(keys: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens nested keys into a dict by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        name = f"{prefix}{key}"
        flat |= flattened(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def is_within(dotted: str, group: str) -> bool:
    """Whether a key is ``group`` or lies in it."""
    return f"{dotted}.".startswith(f"{group}.")


def translation(key: str, known: Collection[str]) -> str | None:
    """What to write in place of another library's key, as sentences."""
    key = plain(key)
    candidates, note = FOREIGN.get(key) or FOREIGN.get(key.partition(".")[0], ("", ""))
    # In algorithms with an `optimizer` key, `epsilon` is the optimiser's, not an exploration rate.
    if candidates == "epsilon" and "optimizer" in known:
        return "This algorithm explores by drawing from its policy: see 'entropy_bonus'."
    for names in (each.split("+") for each in candidates.split()):
        if names[0] in known:
            note = note.get(names[0], "") if isinstance(note, dict) else note
            return f"Here that is {' and '.join(map(repr, names))}. {note}".rstrip()
    if candidates:
        return f"Oarlock calls that {candidates.split()[0]!r}, which this algorithm does not have."
    return None
