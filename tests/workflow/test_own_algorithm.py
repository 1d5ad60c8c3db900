"""A user's algorithm: the checks that it can be given, and the slips that they catch."""

import re

import paddle
import pytest
from logs import ONLINE
from resuming import TESTS

import oarlock
from oarlock import testing
from oarlock.agents import ReplayLearner
from oarlock.state import Stateful

SOURCE = (TESTS.parent / "examples" / "custom_algorithm.py").read_text()
# The same algorithm with an Agent and a learner of its own.
WITH_AGENT = (TESTS / "released_runs" / "released_sac.py").read_text()
QUICK = {"hidden": [16], "env.copies": 4, "total_steps": 900, "batch_size": 64, "warmup_steps": 300}
DDPG = {**QUICK, "tau": 0.05, "actor_lr": 0.003, "critic_lr": 0.01, "noise.sigma": 0.6}
ON_POLICY = {"hidden": [16], "env.copies": 32, "total_steps": 8000, "learning_rate": 0.02}
BY_VALUE = {**QUICK, "tau": 0.05, "learning_rate": 0.01, "updates_per_step": 1, "epsilon": 0.5}
BUILT_IN = {
    **{
        name: {**DDPG, "updates_per_step": 1.5}
        for name in ("ddpg", "td3", "iddpg", "maddpg", "matd3")
    },
    "sac": {**QUICK, "tau": 0.05, "actor_lr": 0.01, "critic_lr": 0.01, "updates_per_step": 1.5},
    "crossq": {**QUICK, "critic_hidden": [32], "tau": 0.05, "actor_lr": 0.01, "critic_lr": 0.01},
    "a2c": {**ON_POLICY, "rollout_steps": 2},
    **{
        name: {**ON_POLICY, "rollout_steps": 8, "epochs": 2, "minibatches": 2}
        for name in ("ppo", "ippo", "mappo", "happo")
    },
    "impala": {**ON_POLICY, "rollout_steps": 2},
    **dict.fromkeys(("dqn", "iql", "vdn", "qmix", "qplex"), BY_VALUE),
    "pqn": {**ON_POLICY, "rollout_steps": 4, "epochs": 2, "minibatches": 1, "epsilon": 0.5},
}
DISCRETE = ("ddpg", "iddpg", "matd3", "a2c", "ippo", "dqn", "iql", "vdn", "qmix", "qplex", "pqn")
EACH_FOR_ITSELF = ("iddpg", "maddpg", "matd3", "sac", "ippo", "mappo", "happo", "impala", "iql")
CHECKS = [
    testing.check_reward,
    testing.check_action_choice,
    testing.check_discount,
    testing.check_time_limits,
]


def sac(folder, old="", new="", source=SOURCE):
    """A copy of the example, with a slip in it."""
    assert old in source
    (folder / "mine.py").write_text(source.replace(old, new) if old else source)
    return {
        "algorithm": f"{folder / 'mine.py'}:SACConfig",
        **QUICK,
        "tau": 0.05,
        "learning_rate": 0.01,
    }


@pytest.mark.parametrize("name", ONLINE)
@pytest.mark.quick("maddpg", "ppo")
def test_the_built_in_algorithms_pass(name):
    checks = [*CHECKS, testing.check_independence] if name in EACH_FOR_ITSELF else CHECKS
    if name in ("pqn", "happo", "qplex", "crossq"):  # other tests resume and compile the rest
        checks = [*checks, testing.check_resume, testing.check_compiled]
    for check in checks:
        check({"algorithm": name, **BUILT_IN[name]}, discrete=name in DISCRETE)


@pytest.mark.parametrize("check", [*CHECKS, testing.check_resume, testing.check_compiled])
@pytest.mark.quick("check_reward", "check_time_limits", "check_resume", "check_compiled")
def test_the_example_passes(tmp_path, check):
    check(sac(tmp_path))


@pytest.mark.parametrize(
    ("check", "old", "new"),
    [
        (testing.check_reward, "target = reward +", "target = -reward +"),
        (testing.check_action_choice, "self.actor(obs)", "self.actor(0 * obs)"),
        (testing.check_discount, "self.gamma * (1", "0.99 * (1"),
        (testing.check_time_limits, "(1 - terminal) * ", ""),
        (testing.check_compiled, "log_alpha.detach().exp()", "log_alpha.detach().exp().item()"),
        (testing.check_compiled, "= reward +", "= (obs.__class__ is paddle.Tensor) * reward +"),
        (testing.check_resume, '("update_target",)', '("update_target", "critic_optimizer")'),
    ],
)
@pytest.mark.quick("check_reward-*", "check_time_limits-*", "check_compiled-log*")
def test_each_check_catches_its_slip(tmp_path, check, old, new):
    with pytest.raises(AssertionError):
        check(sac(tmp_path, old, new))


@pytest.mark.parametrize(
    ("check", "slip"),
    [
        (testing.check_independence, lambda s: s._replace(reward=s.reward + s.reward[:, ::-1])),
        (testing.check_time_limits, lambda s: s._replace(terminated=s.ended[:, None])),
        (testing.check_time_limits, lambda s: s._replace(final=s.obs)),
    ],
)
def test_the_checks_catch_slips_in_what_is_stored(monkeypatch, check, slip):
    store = ReplayLearner.store
    monkeypatch.setattr(
        ReplayLearner, "store", lambda self, e: store(self, e._replace(step=slip(e.step)))
    )
    with pytest.raises(AssertionError):
        check({"algorithm": "maddpg", **BUILT_IN["maddpg"]})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def predict", "def other", r"cannot act: SAC lacks predict\(\)"),
        ("def build_learner", "def other", r"SACConfig lacks build_learner\(\)"),
        ("def learn(self, **rows", "def other(self, **rows", r"SACAgent lacks learn\(\)"),
        ("[0].numpy()", "[0].numpy()[:, 0]", r"sample\(\).* shaped \[7, 1\], not \[7\]"),
        ("[0].numpy()", "[0]", "must give a NumPy array .* not a Tensor"),
        ("[0].tanh()\n", "[0].tanh().T\n", r"predict\(\).* not \[1, 7\]"),
        ("loss.item()", "loss.numpy().repeat(2)", "'critic_loss' must be one number"),
        ("return SACAgent(", "return (", r"build_agent\(\) must return an oarlock.agents.Agent"),
        ('("update_target",)', "()", "SAC.update_target is a TargetUpdate, which cannot be saved"),
        ("self.gamma * (1", "self.gama * (1", r"cannot learn \(.*mine.py, line \d+\).*gama"),
    ],
)
def test_a_slip_is_named_before_any_training(tmp_path, old, new, message):
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.train(
            sac(tmp_path, old, new, WITH_AGENT), {"env.id": "Pendulum-v1"}, out=tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


def test_paddles_own_optimisers_are_saved_by_position():
    class Learning(Stateful):
        def __init__(self):
            self.layer = paddle.nn.Linear(3, 2)
            rate = paddle.optimizer.lr.ExponentialDecay(0.1, 0.5)
            self.optimizer = paddle.optimizer.Adam(rate, parameters=self.layer.parameters())

        def step(self):
            self.layer(paddle.ones([1, 3])).square().sum().backward()
            self.optimizer.step()
            self.optimizer.clear_grad()
            self.optimizer._learning_rate.step()
            return self.layer.weight.numpy().tolist()

    first, second, third = Learning(), Learning(), Learning()
    first.step(), first.step()
    second.load_state_dict(first.state_dict())
    third.load_state_dict(second.state_dict())  # saved again before it has taken a step
    assert [third.step(), third.step()] == [first.step(), first.step()]


def test_the_manuals_excerpts_are_the_examples():
    page = (TESTS.parent / "docs" / "extending.md").read_text()
    *quoted, _ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    quoted = [block for block in quoted if not block.startswith("# ")]  # whole files are run
    assert len(quoted) >= 3
    words = " ".join(SOURCE.split())
    assert [block for block in quoted if " ".join(block.split()) not in words] == []
