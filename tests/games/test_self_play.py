"""What a zero-sum run reports, whom it meets, and how it is used afterwards."""

from unittest import mock

import numpy as np
import pytest
from commands import succeed
from gymnasium import spaces
from resuming import TESTS, cut, outcome, train
from turn_envs import PAYOFFS

import oarlock
from oarlock.envs import Observation
from oarlock.envs.codec import Codec
from oarlock.envs.sides import seated_team
from oarlock.models import ActionHead, BoardModel, Distribution
from oarlock.runs import storage
from oarlock.sampling.contest import Results
from oarlock.sampling.evaluation import Episodes
from oarlock.sampling.pool import Past, Pool
from oarlock.study import ratings, tournament
from oarlock.training.champion import Champion

NIM, RPS = (f"{TESTS / 'turn_envs.py'}:{name}" for name in ("Nim", "BiasedRockPaperScissors"))
ALL = {"action_mask": [1, 1]}


@pytest.fixture(scope="module")
def nim(tmp_path_factory):
    keys = {"env.id": NIM, "total_steps": 6144, "hidden": [16], "learning_rate": 0.01}
    keys |= {"eval.every": 2048, "checkpoint.every": 2048, "eval.episodes": 30}
    return train(tmp_path_factory.mktemp("nim") / "run", keys)


def test_self_play_solves_nim_in_both_seats(nim):
    policy = oarlock.load(nim)
    for seat, pile in [("first", 7), ("first", 5), ("second", 4), ("second", 2)]:
        assert policy.predict(pile, ALL, agent=seat) == pile % 3
        assert policy.probabilities(pile, ALL, agent=seat)[pile % 3 - 1] > 0.8
    assert policy.probabilities(1, {"action_mask": [1, 0]}, agent="first").tolist() == [1, 0]


def test_it_is_scored_against_random_play_and_its_past(nim):
    last = nim.metrics[-1]
    wins, draws, losses = (last[f"eval/random/{x}"] for x in ("wins", "draws", "losses"))
    assert wins > 0.7 and draws == 0 and nim.score == pytest.approx(wins - losses)
    assert last["eval/past/wins"] + last["eval/past/losses"] == pytest.approx(1)
    notes = storage.read_arrays_and_notes(nim.path / "best.safetensors")[1]
    assert notes["step"] == last["eval/best_step"]
    assert oarlock.evaluate(nim, 50)["return"] > 0.4
    assert "against random play" in succeed("eval", nim, "--episodes", 5)


def test_its_past_and_its_best_resume_exactly(nim, tmp_path):
    again = oarlock.resume(cut(nim.path, tmp_path / "again", 4096), progress=False)
    assert outcome(again) == outcome(nim)


def test_a_person_is_asked_again_after_an_illegal_move(nim):
    with mock.patch("typer.prompt", side_effect=["3", "x", *"1111111"]):
        said = succeed("play", nim, "--as", "second", "--seed", 0)
    assert said.count("is not a legal move") == 2 and "You lose." in said


def test_a_tournament_counts_both_seats(nim, tmp_path):
    keys = "--episodes", 20, "--openings", 0, "--out", tmp_path
    succeed("tournament", nim.path / "policy.safetensors", "random", *keys)
    _, best, worst = (
        line.split(",") for line in (tmp_path / "ratings.csv").read_text().splitlines()
    )
    assert worst[0] == "random" and best[1:4] == worst[3:0:-1] and sum(map(int, best[1:4])) == 40
    assert int(best[5]) > 0 > int(worst[6])


def test_a_rating_is_elos_for_its_share_of_wins():
    entrants = [tournament.Entrant(name, name) for name in "ab"]
    sides = tuple(tournament.Side("", np.arange(2) == seat, entrants) for seat in range(2))

    def games(wins):
        first = np.where(np.arange(1000) < wins, 1, -1)
        return Episodes("xy", np.column_stack([first, -first]), [], {})

    best, _ = ratings.standings(tournament.Results(sides, [*map(games, (500, 900, 300, 500))]))
    assert best[:4] == ("a", 1600, 0, 400) and best.low < best.rating < best.high
    assert 2 * best.rating == pytest.approx(400 * np.log10(4), abs=2)


class Weights:
    def acting_weights(self):
        return self.weights

    def set_acting_weights(self, weights):
        self.weights = weights


def test_the_past_is_bounded_and_spread_over_the_run():
    past = Past(lambda place: Weights(), 5, 1)
    for step in range(1, 101):
        past.add({"step": step}, step)
    assert [agent.weights["step"] for agent in past.agents] == past.steps and len(past.steps) == 5
    assert max(past.steps) == 100 and np.diff([0, *sorted(past.steps)]).max() < 50


def test_a_pool_favours_the_opponent_that_still_wins():
    members = [lambda obs, x=x: np.full((len(obs.values), 1), x) for x in (-1, 1)]
    pool = Pool(chosen := np.array([False, True]), members, np.random.default_rng(0))
    obs, everyone = Observation(np.zeros((50, 1))), np.ones(50, bool)
    for _ in range(20):
        pool.hear_results(everyone, np.hstack([-pool(obs), pool(obs)]), ~chosen)
        pool.start_episodes(everyone)
    assert (pool(obs) == 1).mean() > 0.75


def test_a_policy_that_the_best_beats_does_not_replace_it():
    champion, noise = Champion(lambda _: Weights(), lambda agent: agent), np.tile([0.1, -0.1], 10)

    def meet(one, other):
        lead = 0 if isinstance(other, Pool) else one.weights - other.weights
        return Results(None, lead + noise * (one is not other), noise)

    def best_after(strength, step):
        random = Results(None, np.arange(9), np.ones(9))
        return champion.challenge(strength, None, step, random, meet, None)["best_step"]

    assert [best_after(x, step) for step, x in enumerate([1, 3, 2, 2.99], 1)] == [1, 2, 2, 4]


def test_the_magnets_divergence_by_hand():
    head = ActionHead([oarlock.envs.ActionShape(4, (3,))])
    mask = oarlock.tensor([[1, 1, 1, 0]])
    one, other = (
        Distribution(head, oarlock.tensor([output]), oarlock.tensor([[np.log(std)] * 4]), mask)
        for output, std in (([0, np.log(3), 0, 5], 1), ([1, 0, 0, -5], 2))
    )
    wanted = np.log(2) + (1 + 1) / 8 - 0.5 + 0.75 * np.log(1.5) + 0.25 * np.log(0.5)
    assert one.divergence_from(other).item() == pytest.approx(wanted, rel=1e-5)


def test_the_log_barrier_by_hand():
    shapes = [oarlock.envs.ActionShape(4, (3,)), oarlock.envs.ActionShape.discrete(2)]
    output, log_std = oarlock.tensor([[7, np.log(3), 0, 5, 1, 1]]), oarlock.tensor([[0] * 6])
    policy = Distribution(ActionHead(shapes), output, log_std, oarlock.tensor([[1, 1, 1, 0, 0, 0]]))
    wanted = [-(np.log(0.75) + np.log(0.25)) / 2, 0]  # the second agent has no move
    assert policy.log_barrier().numpy()[0] == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize(("shape", "seen"), [((3, 6, 7), [3, 6, 7]), ((6, 7, 2), [2, 6, 7])])
def test_a_board_model_takes_its_shape_from_the_env(shape, seen):
    space = spaces.Dict(observation=spaces.Box(0, 1, shape), action_mask=spaces.MultiBinary(7))
    whole = Codec(dict.fromkeys("xo", (space, spaces.Discrete(7))), True, takes_turns=True).team
    assert BoardModel(seated_team(whole, "shared")).trunk.geometry.frame_shape == seen
    with pytest.raises(oarlock.InputError, match="Here 2 would learn"):
        BoardModel(whole)


def test_happo_refuses_what_it_would_ignore(tmp_path):
    with pytest.raises(oarlock.InputError, match="HAPPO has no magnet or barrier"):
        oarlock.train("simple_spread", {"algorithm": "happo", "magnet": 0.5}, out=tmp_path)


@pytest.mark.slow
def test_a_pool_stays_near_the_equilibrium_where_the_latest_policy_alone_circles(tmp_path):
    def exploitability(size):
        keys = {"algorithm": "ppo", "env.id": RPS, "fixed": {"player_1": "past"}, "hidden": []}
        keys |= {"pool": {"size": size, "every": 2048}, "total_steps": 24_576, "log.every": 512}
        keys |= {"env.copies": 32, "rollout_steps": 4, "epochs": 2, "minibatches": 1}
        keys |= {"learning_rate": 0.05, "entropy_bonus": 0.3, "eval.every": 0}
        seen = []

        def watch(report):
            chances = report.agent.alg.prob_and_value(oarlock.tensor([[0]]))[0].numpy()[0]
            seen.append((PAYOFFS @ chances).max())

        train(tmp_path / str(size), keys | {"checkpoint.every": 0}, callbacks=[watch])
        return np.mean(seen[len(seen) // 2 :])

    assert exploitability(16) < 0.5 < exploitability(1)
