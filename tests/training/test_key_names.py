"""What people type: other spellings, other libraries' keys, flags, and keys that do nothing."""

from pathlib import Path

import pytest
from commands import command, refusal, succeed

import oarlock
from oarlock.config import OffPolicyConfig, files
from oarlock.config.checking import ALGORITHMS, config_class, key_names
from oarlock.config.composing import overridden
from oarlock.config.names import FOREIGN, plain
from oarlock.config.unused import unused_keys
from oarlock.envs import make_envs
from oarlock.runs.sources import read_source
from oarlock.study.jobs import plan
from oarlock.training.validating import validated


class TwoSpellings(OffPolicyConfig):
    normalize_obs: int = 0
    colorize: bool = False


def resolved(config, **overrides):
    return validated(read_source(config), overrides)


def test_each_spelling_is_the_same_key_in_a_file_a_child_and_an_override():
    config = resolved("maddpg-spread-paper", normalize_obs=True, **{"Replay.Prioritized": True})
    assert (config.normalise_obs, config.replay.prioritised) == (True, True)
    child = {"extends": "a2c-pong", "centering_steps": 1, "optimiser": "adam", "total-steps": 9}
    config = resolved(child, centring_steps=2, **{"env.kwargs.normalize-it": 1})
    assert (config.centring_steps, config.optimizer, config.total_steps) == (2, "adam", 9)
    assert config.env.kwargs["normalize-it"] == 1
    with pytest.raises(oarlock.InputError, match="'normalise_obs' is given twice"):
        resolved("maddpg-spread-paper", normalize_obs=True, normalise_obs=False)


def test_a_users_class_may_spell_its_keys_in_either_way_or_both():
    keys = {"algorithm": f"{__name__}:TwoSpellings", "env.id": "a", "total_steps": 1}
    config = resolved(keys | {"normalise_obs": False, "normalize_obs": 7}, colorise=True)
    assert (config.normalise_obs, config.normalize_obs, config.colorize) == (False, 7, True)
    assert resolved(files.parse(files.dump(config.model_dump()))) == config


@pytest.mark.parametrize(
    ("config", "key", "answer"),
    [
        ("sac-pendulum", "buffer_size", "Here that is 'replay.capacity'."),
        ("sac-pendulum", "learning_starts", "Here that is 'warmup_steps'."),
        ("sac-pendulum", "learning_rate", "Here that is 'actor_lr' and 'critic_lr'."),
        ("sac-pendulum", "ent_coef", "Here that is 'alpha'."),
        ("sac-pendulum", "n_steps", "Here that is 'replay.n_step'."),
        ("ppo-cartpole", "n_steps", "Here that is 'rollout_steps'."),
        ("ppo-cartpole", "n_envs", "Here that is 'env.copies'."),
        ("ppo-cartpole", "policy_kwargs.net_arch", "Here that is 'hidden'."),
        ("ppo-cartpole", "buffer_size", "'replay.capacity', which this algorithm does not have"),
        ("ppo-cartpole", "epsilon_start", "see 'entropy_bonus'"),
        ("qmix-foraging", "epsilon_start", "Here that is 'epsilon'. It is a schedule"),
        ("qmix-foraging", "t_max", "Here that is 'total_steps'."),
        ("maddpg-spread", "MEMORY_SIZE", "Here that is 'replay.capacity'."),
    ],
)
def test_another_librarys_key_is_answered_with_ours(config, key, answer):
    with pytest.raises(oarlock.InputError) as error:
        resolved(config, **{key: 1})
    assert answer in str(error.value)


def test_each_answer_names_a_key_that_exists():
    known = {key for name in ALGORITHMS for key in key_names(config_class(name))}
    assert {key for keys, _ in FOREIGN.values() for key in keys.replace("+", " ").split()} <= known
    assert all(plain(name) == name for name in FOREIGN)


def test_a_key_may_be_typed_as_a_flag():
    flags = ["--seed", 3, "sac-pendulum", "--total-steps=1e3", "--target_entropy", -2]
    keys = files.parse(succeed("config", *flags, "--env", "Hopper-v5"))
    assert [keys[k] for k in ("seed", "total_steps", "target_entropy")] == [3, 1000, -2]
    assert keys["env.id"] == "Hopper-v5"
    assert "'env.copies'" in refusal("train", "sac-pendulum", "--n-envs", 4)
    assert "--out" in refusal("train", "sac-pendulum", "--outt", "a")
    assert "--seeds" in refusal("sweep", "sac-pendulum", "--seed", 3)


@pytest.mark.parametrize(
    ("config", "typed", "remedy", "warning"),
    [
        ("sac-pendulum", "replay.alpha=0.6", "replay.prioritized=true", "replay.prioritised"),
        ("ddpg-pendulum", "noise={theta: 0.1, dt: 1}", "noise.kind=ou", "theta, noise.dt do no"),
        ("ppo-cartpole", "sequence_steps=8", "recurrent=8", "without recurrent."),
        ("dqn-cartpole", "sequence_steps=8", "recurrent=8", "without recurrent or td_lambda"),
        ("ddpg-pendulum", "env.state=true", "algorithm=matd3", "no central critic"),
        ("sac-pendulum", "cluster.timeout=9", "cluster.workers=1", "without cluster.workers"),
        ("maddpg-spread-paper", "noise.sigma=1", "env.kwargs.continuous_actions=true", "discrete"),
        ("mappo-spread", "share_actor=true", "env.id=simple_spread", "with one agent"),
    ],
)
def test_a_key_that_does_nothing_is_warned_of_until_it_does(config, typed, remedy, warning):
    def warnings(*words):
        source = overridden(read_source(config), files.parse_overrides(words))
        checked = validated(source, {})
        team = make_envs(checked.env.id, 1, checked.env.kwargs).team
        return unused_keys(checked, source.given, team)

    first = ["env.id=simple"] * (config == "mappo-spread")
    (said,) = warnings(*first, typed)
    assert warning in said
    assert warnings(*first, typed, remedy) == warnings(*first) == []


def test_train_and_sweep_warn_only_of_what_the_user_gave_and_resume_never(tmp_path):
    keys = ["noise.kind=gaussian", "total_steps=2", "eval.max_steps=1", "compile=false"]
    result = command("train", "ddpg-mountaincar", *keys, "replay.alpha=1", "--out", tmp_path)
    assert "Warning: replay.alpha does nothing without replay.prioritised.\n" in result.errors
    assert "noise.theta" not in result.errors  # the shipped config's
    again = command("resume", tmp_path, "--total-steps", 4)
    assert (again.status, "nothing" in again.errors) == (0, False)
    job = plan("ddpg-pendulum", {"noise.dt": 1}, Path(tmp_path, "other"))
    assert job.warnings == ("noise.dt does nothing without noise.kind=ou.",)
