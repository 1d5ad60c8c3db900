"""Runs that learn from a log: alone, on their way into an env, and from a clone."""

import shutil
from copy import deepcopy
from pathlib import Path

import gymnasium
import numpy as np
import paddle
import pytest
from commands import refusal, succeed
from logs import recorded
from resuming import TESTS, cut, outcome, train

import oarlock
from oarlock.agents import OffPolicyAgent, ReplayLearner
from oarlock.algorithms import BC, DQN, TD3BC, Batch, CrossQ
from oarlock.config.checking import check
from oarlock.data.dataset import Dataset
from oarlock.data.reading import read_log
from oarlock.envs import ActionShape, Team, make_envs
from oarlock.models import ActorModel, CrossQModel, DQNModel, MADDPGModel
from oarlock.replay import ReplayBuffer
from oarlock.sampling.worker import Worker
from oarlock.training import cloning
from oarlock.training.trainer import build_learner

DIAL, LOW = (f"{TESTS / 'goal_envs.py'}:{name}" for name in ("Dial", "too_low"))
ERRAND = f"{TESTS / 'capabilities' / 'errand_env.py'}:Errand"
SMALL = {"hidden": [32], "batch_size": 64, "eval": {"every": 0, "episodes": 30}}
tensor = oarlock.tensor


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return recorded({"id": DIAL}, tmp_path_factory.mktemp("log") / "dial.csv", 1200, LOW)


@pytest.fixture(scope="module")
def clone(log, tmp_path_factory):
    keys = {"algorithm": "bc", "data": log, "total_steps": 600, "learning_rate": 0.005}
    return train(tmp_path_factory.mktemp("clone"), SMALL | keys)


def test_with_no_env_a_clone_acts_in_the_logs_units_and_has_no_score(clone, tmp_path):
    for cue in (-30, 30):
        assert oarlock.load(clone).predict([cue])[0] == pytest.approx(80 + cue, abs=6)
    # The noise is 15, and the cue's own deviation is 29.
    assert clone.metrics[-1]["eval/held_out_error"] == pytest.approx(225 / (225 + 833), abs=0.08)
    assert clone.score is None and "no env" in refusal("eval", clone)
    assert oarlock.evaluate(clone, 30, env=DIAL)["return"] == pytest.approx(-80, abs=12)
    succeed("export", clone, "--out", tmp_path)
    exported = paddle.jit.load(str(tmp_path / "agent"))(paddle.to_tensor([[30.0]]))
    assert exported.item() == pytest.approx(oarlock.load(clone).predict([30])[0], rel=1e-5)


def test_td3bc_beats_the_controller_that_it_learned_from(log, tmp_path):
    keys = {"algorithm": "td3bc", "data": log, "env.id": DIAL, "total_steps": 1500, "gamma": 0.5}
    run = train(tmp_path, SMALL | keys | {"actor_lr": 0.003, "critic_lr": 0.003})
    assert run.score > -40  # the controller's mean action scores -80
    assert run.metrics[-1]["updates"] == 1500 and run.metrics[-1]["episodes"] == 0


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_a_clone_is_taken_into_other_networks_and_bounds(algorithm, clone, tmp_path, monkeypatch):
    monkeypatch.setattr(cloning, "UPDATES", 300)
    monkeypatch.setattr(cloning, "LEARNING_RATE", 0.02)
    keys = {"algorithm": algorithm, "env.id": DIAL, "total_steps": 4, "hidden": [16]}
    run = train(tmp_path, keys | {"init.policy": str(clone.path), "eval.sample": False})
    for cue in (-30, 0, 30):
        wanted = oarlock.load(clone).predict([cue])[0]
        assert oarlock.load(run).predict([cue])[0] == pytest.approx(wanted, abs=8)


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "bc"},
        {"algorithm": "td3bc"},
        {"algorithm": "sac", "replay.prioritised": True},
    ],
)
@pytest.mark.quick("keys[01]")
def test_a_run_resumes_exactly_but_not_on_other_data(keys, log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(log, "log.csv")
    keys = keys | {"data": "log.csv", "env.id": DIAL, "total_steps": 40, "checkpoint.every": 20}
    run = train(tmp_path / "run", SMALL | keys | {"eval": {"every": 0, "episodes": 2}})
    monkeypatch.chdir(run.path)  # it is found from anywhere
    again = oarlock.resume(cut(run.path, tmp_path / "again", 20), progress=False)
    assert outcome(again) == outcome(run)

    moved = (tmp_path / "log.csv").rename(tmp_path / "moved.csv")
    assert "no file log.csv" in refusal("resume", run, "total_steps=50")
    succeed("resume", run, "total_steps=50", f"data={moved}")
    moved.write_text("\n".join(moved.read_text().splitlines()[:-1]))
    assert "its numbers have changed" in refusal("resume", run, "total_steps=60")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algorithm": "ppo", "env.id": DIAL}, "Clone the data with bc"),
        ({"algorithm": "sac"}, "sac needs an env"),
        ({"algorithm": "bc", "data": None}, "give them as data=FILE"),
        ({"algorithm": "dqn"}, "needs discrete actions"),
        ({"algorithm": "bc", "env.id": "Pendulum-v1"}, "the env needs 3"),
    ],
)
def test_what_cannot_learn_from_it_is_refused(keys, message, log, tmp_path):
    base = {"data": log, "total_steps": 9} | ({"env.id": DIAL} if "data" in keys else {})
    with pytest.raises(oarlock.InputError, match=message):
        train(tmp_path / "run", base | keys)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_sweep_with_no_env_is_plotted_by_its_held_out_error(log, tmp_path):
    keys = "algorithm=bc", "total_steps=20", "hidden=[4]"
    succeed("sweep", log, *keys, "--seeds", 1, "--out", tmp_path)
    assert "eval/held_out_error" in succeed("plot", tmp_path, "--out", tmp_path / "a.png")
    assert "done" in succeed("status", tmp_path)


@pytest.mark.parametrize("suffix", ["npz", "csv"])
def test_a_recorded_team_gives_what_its_replay_would(suffix, tmp_path):
    """With images, masks, both kinds of action, and agents that come and go."""
    env = {"id": ERRAND, "kwargs": {"team": True}}
    keys = {"algorithm": "iddpg", "env": env, "total_steps": 21, "hidden": [4]}
    keys |= {"convolutions": [[2, 4, 2]], "warmup_steps": 0, "updates_per_step": 1e-9}
    run = train(tmp_path / "run", keys | {"eval.episodes": 1})
    succeed("record", run, "--steps", 21, "--out", path := tmp_path / f"log.{suffix}")
    config, envs = (
        check(keys | {"data": {"source": str(path)}}),
        make_envs(ERRAND, 1, env["kwargs"]),
    )
    data = Dataset(read_log(config, ()), envs.codec, config)
    data.add_late_rewards(config.gamma)

    learner, worker = build_learner(config, envs.team, ()), Worker(envs, oarlock.load(run).agent, 0)
    worker.player.explores = False
    for experience in worker.collect(21)[0]:
        learner.store(experience)
    learner.regroup()
    ours, theirs = data.rows(np.arange(21)), learner.replay.rows_at(np.arange(21))
    acted = theirs["alive"]
    for name in ("obs", "action", "alive", "mask"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-6, err_msg=name)
    for name in ("reward", "terminal"):
        np.testing.assert_allclose(ours[name][acted], theirs[name][acted], err_msg=name)
    goes_on = (acted & ~theirs["terminal"]).repeat(envs.team.obs_sizes, axis=1)
    np.testing.assert_allclose(ours["next_obs"][goes_on], theirs["next_obs"][goes_on], rtol=1e-6)


def test_record_overwrites_nothing(log):
    before = Path(log).read_bytes()
    assert "never overwritten" in refusal("record", "random", "--env", DIAL, "--out", log)
    assert Path(log).read_bytes() == before


def test_half_of_each_batch_is_from_the_data(log, monkeypatch):
    config = check(
        {"algorithm": "td3", "env": {"id": DIAL}, "total_steps": 9, "data": {"source": log}}
    )
    learner, seen = build_learner(config, (envs := make_envs(DIAL)).team, ()), []
    assert isinstance(learner, ReplayLearner)
    learner.attach(envs, Dataset(read_log(config, ()), envs.codec, config))
    learner.replay.add([[99.0]], [[0.0]], [[0.0]], [[0.0]], [[False]], horizon=[[3]])
    monkeypatch.setattr(OffPolicyAgent, "learn", lambda _, **rows: seen.append(rows) or {})
    learner.learn_once()
    assert (seen[0]["obs"].ravel() == 99).tolist() == [True] * 64 + [False] * 64
    assert seen[0]["horizon"].ravel().tolist() == [3] * 64 + [1] * 64


def test_a_replay_refuses_actions_in_the_envs_units():
    replay = ReplayBuffer(9, team=make_envs(DIAL).team)
    with pytest.raises(oarlock.InputError, match=r"action\[1, 0\] is 80"):
        replay.add(*np.float32([[0, 0], [1, 80], [0, 0], [0, 0], [0, 0]])[..., None])
    assert not len(replay)


def test_the_cloning_loss_by_hand():
    model = ActorModel(Team(["a"], [1], [ActionShape(4, (3,))]), [], seed=0)
    model.actor.weight_0.set_value(np.zeros((1, 1, 4), "f"))
    model.actor.bias_0.set_value(np.float32([[np.arctanh(0.5), np.log(3), 0, 9]]))
    batch = Batch(tensor([[0]]), tensor([[-0.5, 1, 0, 0]]), mask=tensor([[1, 1, 1, 0]]))
    assert BC(model).update(batch)["loss"].item() == pytest.approx(1 - np.log(3 / 4), rel=1e-5)


def test_the_conservative_penalty_by_hand():
    model = DQNModel(Team(["a"], [1], [ActionShape.discrete(2)]), [], seed=0)
    model.actor.weight_0.set_value(np.zeros((1, 1, 2), "f"))
    model.actor.bias_0.set_value(np.float32([[1, 2]]))
    batch = Batch(*map(tensor, ([[0]], [[1, 0]], [[4]], [[0]], [[1]])))
    wanted = (4 - 1) ** 2 + 0.5 * (np.log(np.e + np.e**2) - 1)
    assert DQN(model, conservative=0.5).update(batch)["loss"].item() == pytest.approx(wanted)


def test_td3bcs_losses_by_hand():
    """The policy gives 0, and each critic 2 + a."""
    model = MADDPGModel(Team(["a"], [1], [ActionShape(1)]), [], twin=True, seed=0)
    for parameter in model.actor.parameters():
        parameter.set_value(np.zeros(parameter.shape, "f"))
    for critic in (model.critic, model.twin_critic):
        critic.weight_0.set_value(np.float32([[[0], [1]]]))
        critic.bias_0.set_value(np.float32([[2]]))
    options = {"critic_lr": 0, "policy_noise": 0, "policy_freq": 1}
    algorithm = TD3BC(model, 0.5, actor_penalty=3, critic_penalty=4, **options)
    fields = map(tensor, ([[0], [0]], [[0.5], [0.5]], [[1], [1]], [[0], [0]], [[0], [0]]))
    extras = {"next_action": tensor([[0.5], [0.5]]), "has_next": tensor([[1], [0]])}
    metrics = algorithm.update(Batch.of(*fields, **extras))
    targets = [1 + 0.5 * (2 - 4 * 0.25), 1 + 0.5 * 2]
    assert metrics["td_error"].numpy().ravel() == pytest.approx(2.5 - np.array(targets))
    assert metrics["actor_loss"].item() == pytest.approx(3 * 0.25 - 1)


def test_crossqs_critics_see_the_present_and_the_next_steps_as_one_batch():
    model = CrossQModel(Team(["a"], [2], [ActionShape(1)]), [4], [4], seed=0)
    options = {"gamma": 0.5, "alpha": 0.25, "critic_lr": 0, "actor_lr": 0, "seed": 0}
    algorithm, rng = CrossQ(model, **options), np.random.default_rng(0)
    obs, action, reward, later = (tensor(rng.uniform(-1, 1, (3, x))) for x in (2, 1, 1, 2))
    chosen, log_pi = algorithm.distribution(later).soft_sample(deepcopy(algorithm.rng))
    both = paddle.concat([obs, later]), paddle.concat([action, chosen])
    q = deepcopy(model).critic(*both, of_batch=True).numpy()
    soft = q[3:].min(axis=1) - 0.25 * log_pi.numpy().ravel()
    wanted = q[:3, 0] - (reward.numpy().ravel() + 0.5 * soft * [1, 0, 1])
    metrics = algorithm.update(Batch.of(obs, action, reward, later, tensor([[0], [1], [0]])))
    assert metrics["td_error"].numpy().ravel() == pytest.approx(wanted, abs=1e-5)


def test_an_env_with_the_logs_columns_in_another_order_is_refused(tmp_path):
    class Tank(gymnasium.Env):
        action_space = gymnasium.spaces.Box(0, 1, (1,))
        observation_space = gymnasium.spaces.Dict(dict.fromkeys(["flow", "level"], action_space))

    (tmp_path / "log.csv").write_text("obs.level,obs.flow,action,terminal\n" + "1,2,0.5,1\n" * 20)
    keys = {"algorithm": "bc", "data": str(tmp_path / "log.csv"), "total_steps": 2}
    run = oarlock.train(keys, out=tmp_path / "run", progress=False)
    with pytest.raises(oarlock.InputError, match=r"another order.*flow, level"):
        oarlock.evaluate(run, 1, env=Tank)
