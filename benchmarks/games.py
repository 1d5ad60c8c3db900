"""Trains by self-play, and has OpenSpiel judge the result.

    python benchmarks/games.py tic_tac_toe kuhn_poker leduc_poker connect_four
    python benchmarks/games.py kuhn_poker --plain

--plain turns off what makes self-play converge. Arguments with = are keys for every run.
"""

import argparse
import tempfile
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python import policy as policies
from open_spiel.python.algorithms import exploitability

import oarlock
from oarlock.config.files import parse_overrides
from oarlock.runs.stored_config import read_keys

CONFIGS: dict[str, Any] = {"leduc_poker": "ppo-leduc", "connect_four": "ppo-connect-four"}
PLAIN = {"magnet": 0, "barrier": 0, "entropy_bonus": 0.01}
SIMULATIONS, GAMES = 200, 200


def view(state: Any) -> dict[str, Any]:
    """The mover's observation, as its own arguments to the policy."""
    has_history = state.get_game().get_type().provides_information_state_tensor
    tensor = state.information_state_tensor() if has_history else state.observation_tensor()
    game = state.get_game()
    shape = (
        game.information_state_tensor_shape() if has_history else game.observation_tensor_shape()
    )
    obs = {"observation": np.reshape(tensor, shape), "action_mask": state.legal_actions_mask()}
    return {"obs": obs, "agent": f"player_{state.current_player()}"}


def exploitable_by(game: Any, policy: oarlock.Policy) -> float:
    def chances(state: Any) -> dict[int, float]:
        each = policy.probabilities(**view(state))
        return {action: each[action] for action in state.legal_actions()}

    return exploitability.exploitability(game, policies.tabular_policy_from_callable(game, chances))


def seats_that_can_lose(game: Any, policy: oarlock.Policy) -> float:
    """In how many seats any sequence of the opponent's moves beats the policy."""
    states = {}

    @cache
    def can_lose(position: str, seat: int) -> bool:
        state = states[position]
        if state.is_terminal():
            return state.returns()[seat] < 0
        is_own = state.current_player() == seat
        moves = [policy.predict(**view(state))] if is_own else state.legal_actions()
        after = {str(child): child for child in map(state.child, moves)}
        states.update(after)
        return any(can_lose(each, seat) for each in after)

    states[""] = game.new_initial_state()
    return sum(can_lose("", seat) for seat in range(2))


def wins_against_mcts(game: Any, policy: oarlock.Policy) -> float:
    wins = 0
    for index in range(GAMES):
        rollouts = pyspiel.RandomRolloutEvaluator(1, index)
        bot = pyspiel.MCTSBot(game, rollouts, 2.0, SIMULATIONS, 1000, True, index, False)
        state, seat = game.new_initial_state(), index % 2
        while not state.is_terminal():
            is_own = state.current_player() == seat
            state.apply_action(policy.predict(**view(state)) if is_own else bot.step(state))
        wins += state.returns()[seat] > 0
    return wins / GAMES


JUDGES = {
    "tic_tac_toe": seats_that_can_lose,
    "kuhn_poker": exploitable_by,
    "leduc_poker": exploitable_by,
    "connect_four": wins_against_mcts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Judges self-play on OpenSpiel's games.")
    parser.add_argument("words", nargs="+", metavar="GAME | KEY=VALUE", help=", ".join(JUDGES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--plain", action="store_true")
    flags = parser.parse_intermixed_args()
    keys = (PLAIN if flags.plain else {}) | parse_overrides([x for x in flags.words if "=" in x])
    for name in (word for word in flags.words if "=" not in word):
        judge, results = JUDGES[name], []
        for seed in flags.seeds:
            with tempfile.TemporaryDirectory() as folder:
                config, out = CONFIGS.get(name, f"open_spiel:{name}"), Path(folder, "run")
                run = oarlock.train(config, keys | {"seed": seed}, out=out, progress=False)
                game = pyspiel.load_game(name, read_keys(run)[0]["env"]["kwargs"])
                results.append(judge(game, oarlock.load(run)))
                last = run.metrics[-1]
            took = f"{last['step']:,} steps, {last['seconds']:.0f} s"
            print(f"{name}, seed {seed}: {judge.__name__} {results[-1]:.3g} ({took})", flush=True)
        print(f"{name} {keys or ''}: median {median(results):.3g}", flush=True)


if __name__ == "__main__":
    main()
