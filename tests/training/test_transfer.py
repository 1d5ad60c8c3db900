"""Starting a run from another's weights, and from PARL's files."""

import copy
import os
import pickle
from types import SimpleNamespace

import numpy as np
import paddle
import parl
import pytest
from plain_models import PlainModel
from resuming import COMMON, DDPG, DRIFT, REPLAY, TESTS, train

import oarlock
from oarlock.bridge.pdparams import read_pdparams
from oarlock.config import files
from oarlock.imports import import_attribute
from oarlock.models import MLP
from oarlock.runs import checkpoints
from oarlock.state import Stateful
from oarlock.training.transfer import _copies_of_model

SACConfig = import_attribute(f"{TESTS.parent / 'examples' / 'custom_algorithm.py'}:SACConfig")
TAG = files.merge(
    COMMON, {"algorithm": "maddpg", "env.id": "simple_tag", **REPLAY, "total_steps": 60}
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return train(tmp_path_factory.mktemp("source"), TAG)


def started(out, keys, **changes):
    """The agent of a run that is too short to learn anything."""
    return oarlock.load(
        train(out, keys, {"total_steps": 3, "seed": 1, **changes}), trust=True
    ).agent


def test_all_agents_and_their_targets_start_from_the_source(source, tmp_path):
    theirs = oarlock.load(source).agent.get_weights()
    np.testing.assert_equal(
        started(tmp_path, TAG, init={"policy": str(source.path)}).get_weights(), theirs
    )
    target = checkpoints.latest(tmp_path / "checkpoints").state["agent"]["alg"]["target_model"]
    np.testing.assert_equal(target["critic.weight_0"], theirs["critic.weight_0"])


class Copies(SACConfig):
    """Keeps copies of the model and of its parts in several ways."""

    def build_agent(self, team, seed, search=()):
        agent = super().build_agent(team, seed)
        model = agent.alg.model
        agent.alg.spares = {"critics": [copy.deepcopy(critic) for critic in model.critics]}
        agent.old_actor = paddle.nn.Sequential(copy.deepcopy(model.actor))
        agent.alg.unrelated = MLP(team.obs_size, self.hidden, 2 * team.action_size)
        return agent


def test_a_users_target_networks_start_from_the_source_too(tmp_path):
    keys = files.merge(
        COMMON, {"algorithm": f"{__file__}:Copies", "env.id": DRIFT, "total_steps": 3}
    )
    source, seen = train(tmp_path / "source", keys), []
    changes = {"seed": 1, "init.policy": str(source.path)}
    train(tmp_path / "new", keys, changes, callbacks=[lambda report: seen.append(report.agent)])
    agent, theirs = seen[0], oarlock.load(source, trust=True).agent.alg.model
    pairs = [(agent.alg.target, theirs), (agent.old_actor, theirs.actor)]
    pairs += zip(agent.alg.spares["critics"], theirs.critics, strict=True)
    pairs += [(agent.alg.unrelated, theirs.actor)]
    same = [all(map(np.array_equal, a.parameters(), b.parameters())) for a, b in pairs]
    assert same == [True, True, True, True, False]


def test_a_new_layer_norm_is_not_taken_for_a_copy_of_the_models():
    model = paddle.nn.Sequential(paddle.nn.Linear(2, 4), paddle.nn.LayerNorm(4))
    algorithm = SimpleNamespace(model=model, target=copy.deepcopy(model))
    algorithm.other = paddle.nn.Sequential(paddle.nn.Linear(2, 4), paddle.nn.LayerNorm(4))
    agent = Stateful()
    agent.alg = algorithm
    assert _copies_of_model(agent) == [(model, algorithm.target)]


@pytest.mark.parametrize(
    ("algorithm", "agents", "taken"),
    [("maddpg", ["adversary_1", "agent_0"], [1, 3]), ("iddpg", [], [0, 1, 2, 3])],
)
def test_the_chosen_agents_act_as_in_the_source(source, tmp_path, algorithm, agents, taken):
    init = {"policy": str(source.path), "agents": agents}
    ours, theirs = (
        started(tmp_path, TAG, algorithm=algorithm, init=init),
        oarlock.load(source).agent,
    )
    team = ours.alg.model.team
    obs = np.random.default_rng(0).normal(size=(4, team.obs_size))
    logits = [agent.greedy(agent.obs_tensor(obs)).numpy() for agent in (ours, theirs)]
    same = [np.array_equal(*(x[:, own] for x in logits)) for own in team.action_slices]
    assert np.flatnonzero(same).tolist() == taken


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden": [9]}, r"actors differ in shape: actor.\w+ is \[.*8\] there and \[.*9\] here"),
        ({"env.kwargs.num_adversaries": 2}, "another team: 4 agents .* against 3 agents"),
        ({"env.kwargs.continuous_actions": True}, r"\[5\] choices against 5 continuous"),
        ({"normalise_obs": False}, "for normalise_obs=true"),
        ({"init.agents": ["agent_9"]}, "Did you mean 'agent_0'"),
        ({"share_actor": True}, "adversary_0 would share its actor"),
        ({"init.policy": "nowhere"}, "no file of weights at"),
    ],
)
def test_weights_that_do_not_fit_are_refused(source, tmp_path, changes, message):
    with pytest.raises(oarlock.InputError, match=message):
        train(tmp_path, TAG, {"init.policy": str(source.path), **changes})
    assert not list(tmp_path.iterdir())


def test_a_run_starts_from_what_parls_agent_saved(tmp_path):
    model = PlainModel(2, 2)
    saved = parl.Agent(parl.algorithms.DDPG(model, 0.9, 0.1, 1e-3, 1e-3))
    saved.save(str(tmp_path / "model.pdparams"))
    keys = {"model": f"{TESTS / 'plain_models.py'}:PlainModel", "normalise_obs": False}
    agent = started(
        tmp_path / "run", DDPG, **keys, init={"policy": str(tmp_path / "model.pdparams")}
    )
    obs = paddle.randn([5, 2])
    np.testing.assert_array_equal(agent.predict(obs.numpy()), model.policy(obs).numpy())


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_each_protocol_of_paddles_is_read(tmp_path, protocol):
    layer = paddle.nn.Linear(2, 3)
    paddle.save(layer.state_dict(), str(tmp_path / "file"), protocol=protocol)
    expected = {name: tensor.numpy() for name, tensor in layer.state_dict().items()}
    np.testing.assert_equal(read_pdparams(tmp_path / "file"), expected)


def test_no_code_in_a_file_of_weights_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for content, message in [(Trap(), "mkdir, which was not run"), (np.array([None]), "object")]:
        (tmp_path / "file").write_bytes(pickle.dumps({"weight": content}, protocol=4))
        with pytest.raises(oarlock.InputError, match=message):
            read_pdparams(tmp_path / "file")
    assert not (tmp_path / "sprung").exists()
