"""A player's step runs from its move to its next, whatever happens in between."""

from unittest import mock

import numpy as np
import pytest
from commands import succeed
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.classic.tictactoe.tictactoe import env as tic_tac_toe
from pettingzoo.utils.conversions import turn_based_aec_to_parallel
from resuming import TESTS, cut, outcome, train
from turn_envs import Chaos, Nim

import oarlock
from oarlock.envs import make_envs
from oarlock.envs.sides import seated_team
from oarlock.sampling import turn_steps
from oarlock.sampling.game_facts import game_facts
from oarlock.sampling.joint_policy import at_random
from oarlock.sampling.turn_worker import TurnWorker

CHAOS, NIM = (f"{TESTS / 'turn_envs.py'}:{name}" for name in ("Chaos", "Nim"))


class Counter:
    """Acts at random, notes what it saw, and remembers how many moves each seat has made."""

    steps = 0

    def __init__(self, team):
        self.team, self.random, self.rows = team, at_random(team, 0), 0
        self.memory_owners = np.arange(len(team))

    def initial_state(self, copies):
        return np.zeros((copies, len(self.team)), np.float32)

    def act(self, obs, state, *, explore):
        self.rows += len(obs.values)
        games = obs.values[:, [own.start for own in self.team.obs_slices]]
        return self.random(obs), {"memory": state.copy(), "values": games}, state + 1


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.integers(1, 4),
    st.sampled_from(["apart", "marked"]),
    st.booleans(),
    st.sampled_from([2, 200]),
)
def test_each_move_is_credited_what_the_env_paid_for_it(seed, players, seating, is_cut, longest):
    ledger, seen = {}, set()
    envs = make_envs(Chaos, 3, {"players": players, "cut": is_cut, "ledger": ledger})
    team = seated_team(envs.team, seating)
    with mock.patch.object(turn_steps, "LONGEST", longest):
        worker = TurnWorker(envs, Counter(team), seed, None, None, team, lambda rng: [])
        rollout = [each for steps in (1, 9, 20) for each in worker.collect(steps)[0]]
    for (obs, action, step, notes), following in zip(rollout, [*rollout[1:], None], strict=True):
        for row, member in np.ndindex(step.reward.shape):
            own = team.obs_slices[member]
            if obs.alive is not None and not obs.alive[row, member]:
                assert step.reward[row, member] == 0
                continue
            game, seat, count = move = tuple(obs.values[row, own][:3].astype(int).tolist())
            assert move not in seen and step.reward[row, member] == ledger[move]
            seen.add(move)
            assert (notes["values"][row, member], notes["memory"][row, member]) == (game, count)
            assert action[row, team.action_slices[member]].argmax() != count % 3
            if step.terminated[row, member]:
                assert not is_cut and (game, seat, count + 1) not in ledger
                continue
            assert step.final.values[row, own][:3].tolist() == [game, seat, count + 1]
            stays = step.obs.alive is None or step.obs.alive[row, member]
            if following and stays and not step.ended[row]:
                assert (following.obs.values[row, own] == step.final.values[row, own]).all()
    assert len(seen) >= 90


def test_one_network_runs_once_for_each_move():
    envs = make_envs(Chaos, 4)
    agent = Counter(team := seated_team(envs.team, "marked"))
    with mock.patch.object(envs, "step", wraps=envs.step) as step:
        TurnWorker(envs, agent, 0, None, None, team, lambda rng: []).collect(20)
    assert agent.rows == 4 * step.call_count


SMALL = {"env.id": CHAOS, "env.copies": 2, "total_steps": 96, "hidden": [4], "threads": 1}
SMALL |= {"checkpoint.every": 48, "eval.every": 0, "eval.episodes": 2, "log.every": 24}
ROLLOUTS = {"rollout_steps": 6, "epochs": 1, "minibatches": 1}
REPLAY = {"warmup_steps": 20, "batch_size": 4, "updates_per_step": 0.1}


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "ppo", "recurrent": 4, "magnet": 0.1, **ROLLOUTS},
        {"algorithm": "ippo", "recurrent": 4, "env.kwargs.cut": True, **ROLLOUTS},
        {"algorithm": "ppo", "fixed": {"p1": ["past", "random"]}, "pool.size": 2, **ROLLOUTS},
        {"algorithm": "dqn", "env.time_limit": 7, **REPLAY},
        {"algorithm": "iql", "recurrent": 4, "fixed": {"p0": "past"}, "pool.size": 2, **REPLAY},
        {"algorithm": "pqn", "recurrent": 4, "env.processes": 1, **ROLLOUTS},
    ],
)
@pytest.mark.quick("keys0")
def test_a_run_resumes_exactly_and_exports(keys, tmp_path, caplog):
    run = train(tmp_path / "run", SMALL | keys)
    assert run.metrics[-1]["updates"]
    again = oarlock.resume(cut(run.path, tmp_path / "again", 48), progress=False)
    assert outcome(again) == outcome(run) and not caplog.text
    assert "p2" in succeed("export", run, "--out", tmp_path / "export", "--no-sample")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algorithm": "mappo"}, r"\(p0, p1, p2\) take turns, which mappo cannot do. Use ppo"),
        ({"algorithm": "sac"}, "which sac cannot do"),
        ({"env.kwargs.stuck": True}, "gent 'p.': action_mask allows no action"),
        ({"env.frame_stack": 2}, "set recurrent"),
        (
            {"env.id": NIM, "fixed": {"second": f"{TESTS / 'turn_envs.py'}:takes_two"}},
            "gave second the action 2, which its mask",
        ),
    ],
)
def test_what_cannot_be_played_is_refused(keys, message, tmp_path):
    with pytest.raises(oarlock.InputError, match=message):
        train(tmp_path, SMALL | {"algorithm": "ppo"} | keys)


def test_pettingzoos_converter_gives_the_game_itself():
    envs = make_envs(lambda: turn_based_aec_to_parallel(tic_tac_toe()))
    assert envs.team == make_envs("classic/tictactoe-v3").team and envs.team.seats


@pytest.mark.parametrize(
    ("env", "is_uncertain"),
    [
        (Nim, False),
        ("open_spiel:connect_four", False),
        ("open_spiel:kuhn_poker", True),
        ("open_spiel:matrix_rps", True),
        ("open_spiel:pentago", False),
    ],
)
def test_it_is_known_whether_a_game_hides_anything(env, is_uncertain):
    assert game_facts(make_envs(env), 2000) == (is_uncertain, True)


@pytest.mark.parametrize("name", ["leduc_poker", "connect_four"])
def test_an_openspiel_game_is_the_packages_own(name):
    import pyspiel

    envs, game = make_envs(f"open_spiel:{name}"), pyspiel.load_game(name)
    act, obs, total, ended = at_random(envs.team, 0), envs.reset(1), 0, []
    envs.before_reset = lambda: ended.append(envs.envs[0].position.history())
    while not ended:
        state = game.new_initial_state()
        for move in envs.envs[0].position.history():
            state.apply_action(move)
        seat = state.current_player()
        seen = state.information_state_tensor() if "poker" in name else state.observation_tensor()
        assert obs.alive[0].tolist() == [seat == 0, seat == 1]
        assert obs.values[0, envs.team.obs_slices[seat]].tolist() == seen
        assert obs.mask[0, envs.team.action_slices[seat]].tolist() == state.legal_actions_mask()
        step = envs.step(act(obs))
        obs, total = step.obs, total + step.reward[0]
    state = game.new_initial_state()
    for move in ended[0]:
        state.apply_action(move)
    assert total.tolist() == state.returns() and step.terminated.all()


@pytest.mark.parametrize("name", ["kuhn_poker", "matrix_rps", "phantom_ttt"])
def test_random_play_finds_what_a_game_does_not_say_that_it_hides(name):
    envs = make_envs(f"open_spiel:{name}")
    envs.hides_information = None
    assert game_facts(envs, 2000).is_uncertain


def test_a_game_with_its_own_generator_follows_the_seed():
    envs = make_envs("open_spiel:negotiation", 4)
    first, other, again = (envs.reset(seed).values for seed in (0, 1, 0))
    assert len(np.unique([*first, *other], axis=0)) == 8
    np.testing.assert_equal(first, again)


def test_a_movers_info_is_logged(tmp_path):
    class Telling(Nim):
        def step(self, action):
            self.infos[self.agent_selection] = {"took": 3}
            super().step(action)

    keys = {"algorithm": "ppo", "total_steps": 64, "log.info": ["took"], "eval.episodes": 1}
    run = oarlock.train(keys, env=Telling, out=tmp_path, progress=False)
    assert {line["train/info/took"] for line in run.metrics} == {3}


@pytest.mark.parametrize("name", ["leduc_poker", "pig(winscore=9)", "matrix_rps", "2048"])
def test_the_quick_way_gives_the_steps_of_the_pettingzoo_env(name):
    quick, plain = (make_envs(f"open_spiel:{name}", 3, time_limit=x) for x in (None, 10**6))
    act, obs = at_random(quick.team, 0), quick.reset(1)
    np.testing.assert_equal(tuple(obs), tuple(plain.reset(1)))
    for _ in range(60):
        step = quick.step(action := act(obs))
        np.testing.assert_equal(tuple(step), tuple(plain.step(action)))
        obs = step.obs
