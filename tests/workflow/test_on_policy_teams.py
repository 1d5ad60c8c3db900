"""IPPO and MAPPO as a start for another run, in cross-play and in a video."""

import json

import numpy as np
import pytest
from commands import succeed
from PIL import Image
from resuming import COMMON, train

import oarlock
from oarlock.config import files
from oarlock.envs import ActionShape, Observation, Team
from oarlock.sampling.player import Player
from oarlock.training.transfer import _actor_of_each_agent

TAG = files.merge(
    COMMON,
    {
        "algorithm": "ippo",
        "env": {"id": "simple_tag", "kwargs": {"continuous_actions": True, "max_cycles": 5}},
        **{"total_steps": 24, "rollout_steps": 4, "epochs": 1, "minibatches": 1},
        **{"recurrent": 4, "share_actor": True, "learning_rate": 0.05},
    },
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return train(tmp_path_factory.mktemp("ippo"), TAG)


def started(out, source, agents=(), **changes):
    """The agent of a new run, before it has learned anything."""
    seen, init = [], {"policy": str(source.path), "agents": [*agents]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oarlock.training.trainer.run_loop", lambda kept, *_: seen.append(kept.agent))
        train(out, TAG, {"seed": 1, "init": init, **changes})
    return seen[0]


def test_a_whole_model_is_taken(source, tmp_path, caplog):
    theirs = oarlock.load(source).agent.get_weights()
    np.testing.assert_equal(started(tmp_path, source).get_weights(), theirs)
    assert not caplog.text


@pytest.mark.parametrize(
    ("agents", "taken"), [([], [0, 1, 2, 3]), (["adversary_1", "agent_0"], [1, 3])]
)
def test_ippos_shared_actors_go_into_mappos_own(source, tmp_path, caplog, agents, taken):
    ours = started(tmp_path, source, agents, algorithm="mappo", share_actor=False)
    theirs, team = oarlock.load(source).agent, ours.alg.model.team
    steps = np.random.default_rng(0).normal(size=(3, 2, team.obs_size)).astype(np.float32)
    players = Player(ours), Player(theirs)
    played = [np.array([player(Observation(obs)) for obs in steps]) for player in players]
    same = [np.allclose(*(x[..., own] for x in played), atol=1e-6) for own in team.action_slices]
    assert np.flatnonzero(same).tolist() == taken
    spreads = ours.get_weights()["log_std"], theirs.get_weights()["log_std"][[0, 0, 0, 1]]
    assert np.flatnonzero(np.equal(*spreads).all(axis=1)).tolist() == taken
    assert ("Only the actors" in caplog.text) == (not agents)


def test_actors_without_memory_cannot_take_those_with_it(source, tmp_path):
    with pytest.raises(oarlock.InputError, match="actors differ in shape"):
        started(tmp_path, source, recurrent=0)


def test_a_team_with_memory_plays_against_one_without(source, tmp_path):
    other = train(tmp_path / "mappo", TAG, {"algorithm": "mappo", "recurrent": 0})

    def score(host, *guest):
        return json.loads(
            succeed("eval", host.path, "--json", "--no-sample", "--episodes", 12, *guest)
        )

    mixed = score(source, "--with", f"agent_0={other.path}")
    swapped = score(other, "--with", f"adversary_*={source.path}")
    assert mixed["per_agent"] == swapped["per_agent"] != score(source)["per_agent"]
    guest, out = f"agent_0={source.path}", tmp_path / "v.gif"
    succeed("video", other.path, "--with", guest, "--episodes", 2, "--out", out)
    with Image.open(out) as gif:
        assert gif.n_frames > 5


@pytest.mark.parametrize("sets", [[0, 0, 0], [0, 0, 1], [0, 1, 2]])
def test_a_source_may_have_shared_its_actors_across_unlike_bounds(sets):
    bounds = ((-1, 1), (-1, 1), (0, 5))
    team = Team(["a_0", "a_1", "a_2"], [1] * 3, [ActionShape(1)] * 3, action_bounds=bounds)
    assert [*_actor_of_each_agent(team, max(sets) + 1)] == sets
