"""The players of a run's ``fixed`` agents: finding them, saving a copy, and adding them to envs."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.config import Config, files
from oarlock.config.fixed import PAST, RANDOM, entries, has_past, is_frozen, is_script
from oarlock.envs import EnvBatch
from oarlock.envs.codec import Codec
from oarlock.envs.shaping import ShapedBatch, unshaped
from oarlock.envs.sides import fixed_agents, matching, stand_ins
from oarlock.errors import InputError
from oarlock.runs import storage
from oarlock.runs.migrate import as_written
from oarlock.runs.run import FIXED_FILE, Run, code_folders, found_in, read_codec
from oarlock.runs.stored_config import read_config, read_fixed
from oarlock.runs.stored_policy import StoredPolicy, read_policy, run_of
from oarlock.runs.trust import UntrustedRunError
from oarlock.sampling.fixed import FixedBatch
from oarlock.sampling.joint_policy import Part, at_random, stand_in, together
from oarlock.sampling.player import Act
from oarlock.sampling.pool import Pool, SelfPlay
from oarlock.sampling.script import Script, import_script

if TYPE_CHECKING:
    from oarlock.agents import Agent


class Opponents:
    """``players`` is the config key ``fixed``. ``frozen`` has the policy of each run that it names.

    ``codec`` describes the rows. ``unstacked`` is the env's own codec, before ``env.frame_stack``.
    """

    def __init__(
        self,
        players: Mapping[str, Any],
        frozen: Mapping[str, StoredPolicy],
        codec: Codec,
        unstacked: Codec,
        search: Sequence[Path],
    ) -> None:
        self.players, self.frozen, self.search = players, dict(frozen), search
        self.team, self._unstacked = codec.team, unstacked
        self._agents: dict[str, Agent] = {}  # cache of greedy agents, which players can share

    def parts(self, rng: np.random.Generator, own: SelfPlay | None = None) -> list[Part]:
        """New players with fresh hidden states. ``rng`` seeds all their randomness.

        ``own`` plays for ``past``. Without it, random play does.
        """
        parts: list[Part] = []
        for pattern, given in self.players.items():
            chosen, members = matching(self.team.names, [pattern], "fixed"), []
            for key, _, player in entries({pattern: given}):
                if is_frozen(player):
                    members.append(self._frozen(key, rng))
                elif player != PAST or own is None:
                    members.append(self.act(RANDOM if player == PAST else player, chosen, rng))
            if own is not None and has_past({pattern: given}):
                of_agent = partial(stand_in, self.team, own.team, chosen, explore=own.sample)
                parts.append((chosen, Pool(chosen, members, rng, own.past, of_agent)))
            else:
                parts.append((chosen, Pool(chosen, members, rng) if members[1:] else members[0]))
        return parts

    def act(self, player: str, chosen: np.ndarray, rng: np.random.Generator) -> Act:
        """Random play, or a script."""
        if player == RANDOM:
            return at_random(self.team, rng)
        stack = self.team.obs_size // self._unstacked.team.obs_size
        return Script(player, self.search, chosen, self._unstacked, stack, rng)

    def _frozen(self, pattern: str, rng: np.random.Generator) -> Act:
        policy, seed = self.frozen[pattern], np.random.SeedSequence(int(rng.integers(2**63)))
        if not (policy.sample or pattern in self._agents):
            self._agents[pattern] = policy.agent(seed)
        return policy.player(self.team, seed, self._agents.get(pattern))

    def wrap_envs(
        self, envs: EnvBatch, common_reward: str | None, own: SelfPlay | None = None
    ) -> EnvBatch:
        """``envs`` as the agents that learn see it. A game's worker plays its fixed seats."""
        if not self.players or envs.team.seats:
            return envs
        envs = FixedBatch(envs, self.players, lambda rng: together(self.team, self.parts(rng, own)))
        return ShapedBatch(envs, 1, common_reward) if common_reward else envs

    def write(self, folder: Path) -> None:
        """Saves a copy of the frozen policies in a new run's folder."""
        if not self.players:
            return
        arrays, notes = dict[str, np.ndarray](), {}
        for index, (pattern, policy) in enumerate(self.frozen.items()):
            arrays |= {f"{index}/{name}": values for name, values in policy.weights.items()}
            config = files.dump(policy.keys)
            notes[pattern] = {"config": config, "about": policy.about, "sample": policy.sample}
        storage.write_arrays(
            folder / FIXED_FILE, arrays, frozen=notes, spaces=self._unstacked.to_json()
        )


def unstacked_codec(envs: EnvBatch) -> Codec:
    return unshaped(envs).codec


def find_opponents(config: Config, envs: EnvBatch, search: Sequence[Path]) -> Opponents:
    """Those of a new run, checked against its env."""
    names, frozen = envs.team.names, {}
    fixed_agents(names, config.fixed)
    for key, pattern, player in entries(config.fixed):
        try:
            if player == PAST:
                stand_ins(
                    config.agent_team(envs.team), envs.team, matching(names, [pattern], "fixed")
                )
            elif is_script(player):
                import_script(player, search)
            elif is_frozen(player):
                frozen[key] = _find_run(player, config, search)
                require_fit(frozen[key], envs.codec, matching(names, [pattern], "fixed"))
        except InputError as error:
            who = player["run"] if isinstance(player, dict) else player
            raise InputError(f"fixed: {who} cannot play {pattern}: {error}") from None
    return Opponents(config.fixed, frozen, envs.codec, unstacked_codec(envs), search)


def stored_opponents(run: Run, config: Config) -> Opponents:
    """Loads the run's own copy. Get ``config`` from ``read_config``, which checks trust."""
    codec, frozen = read_codec(run), {}
    if not config.fixed:
        return Opponents({}, {}, codec, codec, ())
    arrays, notes = read_fixed(run, config)
    for index, (pattern, note) in enumerate(notes["frozen"].items()):
        own = {k.partition("/")[2]: v for k, v in arrays.items() if k.startswith(f"{index}/")}
        search = [Path(folder) for folder in note["about"].get("code_folders", [])]
        keys = as_written(files.parse(note["config"]), note["about"])
        frozen[pattern] = StoredPolicy(keys, note["about"], search, own, note["sample"])
    return Opponents(
        config.fixed, frozen, codec, Codec.from_json(notes["spaces"]), code_folders(run)
    )


def require_fit(policy: StoredPolicy, codec: Codec, chosen: np.ndarray) -> None:
    """Raises unless the policy trained the ``chosen`` agents, and on the same spaces."""
    theirs = policy.codec
    for index in np.flatnonzero(chosen).tolist():
        name = codec.team.names[index]
        if name not in policy.trained:
            cause = "was fixed in that run" if name in theirs.team.names else "is not in that run"
            raise InputError(f"{name} {cause}, which trained {', '.join(policy.trained)}.")
        there, here = _spaces(theirs, theirs.team.names.index(name)), _spaces(codec, index)
        for kind in here:
            if there[kind][0] != here[kind][0]:
                raise InputError(
                    f"{name}'s {kind} is {there[kind][1]} there, and {here[kind][1]} here."
                )


def _spaces(codec: Codec, agent: int) -> dict[str, tuple[Any, Any]]:
    """For each space, (what must match, the space). Observation bounds do not affect the rows."""
    observation, action = codec.spaces[codec.keys[agent]]
    fields = [
        (x.keys, x.shape, x.columns.stop - x.columns.start) for x in codec._layouts[agent].fields
    ]
    return {"observation space": (fields, observation), "action space": (action, action)}


def _find_run(player: Any, config: Config, search: Sequence[Path]) -> StoredPolicy:
    group = player if isinstance(player, dict) else {"run": player}
    path = found_in(group["run"], search)
    if path.suffix == ".py":
        raise InputError(f"A script needs its function's name, as in {group['run']}:act.")

    def is_trusted(run: Run, uses: Sequence[str]) -> bool:
        """Also trusts code that the user's config names itself, if it is in the same folders."""
        is_named = {*uses} <= {config.algorithm, *config.outside_code()}
        return group.get("trust", False) or (is_named and code_folders(run) == list(search))

    try:
        theirs = read_config(run_of(path), is_trusted, needs_env=False, needs_fixed=False)
    except UntrustedRunError as error:
        raise InputError(
            f"{error.question} If you trust it, write {{run: {group['run']}, trust: true}}."
        ) from None
    return read_policy(path, theirs, group.get("sample"))
