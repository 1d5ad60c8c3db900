"""The batched Foraging and Warehouse worlds, against lbforaging and rware behind the adapter."""

import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from oarlock import InputError
from oarlock.envs import grids, make_envs
from oarlock.envs.grids import foraging, warehouse
from oarlock.envs.grids.batch import GridBatch
from oarlock.envs.grids.traffic import _put_in_set_order, scratch_shape
from oarlock.envs.grids.world import World
from oarlock.envs.make import names_outside_code
from oarlock.envs.options import say_once

FORAGING, WAREHOUSE = "Foraging-8x8-2p-2f-coop-v3", "rware-tiny-2ag-v2"
SEEDS = st.integers(0, 2**31)
# rware's own spaces lose precision, and the random stream overflows by design.
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered", "ignore:overflow")


def both(env_id, kwargs, copies=1, **keys):
    ours = make_envs(env_id, copies, kwargs, **keys)
    theirs = make_envs(env_id, copies, kwargs, reference=True, **keys)
    assert isinstance(ours, GridBatch)
    assert not isinstance(theirs, GridBatch)
    assert ours.codec.to_json() == theirs.codec.to_json()
    return ours, theirs


def scores(rng, envs, chances):
    chosen = rng.choice(len(chances), (envs.copies, len(envs.team)), p=chances)
    return np.eye(len(chances), dtype=np.float32)[chosen].reshape(envs.copies, -1)


def assert_same_outcome(one, other):
    for field in ("reward", "terminated", "ended"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field), strict=True)
    np.testing.assert_array_equal(one.final.values, other.final.values, strict=True)
    np.testing.assert_equal(one.final[1:], other.final[1:])


def lay_out_field(ours, theirs, copy):
    """Puts a copy of lbforaging where ours is, and gives what it then observes."""
    state, env = ours.storage.state, theirs.envs[copy].unwrapped
    env.field[:] = 0
    for row, column, level in state["foods"][copy]:
        env.field[row, column] += level
    for player, (row, column, level) in zip(env.players, state["players"][copy], strict=True):
        player.position, player.level = (row, column), level
    env._food_spawned = env.field.sum()
    env._gen_valid_moves()
    return np.concatenate(env._make_gym_obs())


@st.composite
def fields(draw):
    players, foods, side = (draw(st.integers(*span)) for span in ((1, 7), (1, 5), (4, 8)))
    sight = draw(st.sampled_from([0, 1, 2, side]))
    levels = st.integers(1, 3) | st.lists(st.integers(1, 4), min_size=foods, max_size=foods)
    return {
        "players": players,
        "max_num_food": foods,
        "field_size": (side, side + draw(st.integers(0, 2)) * (2 * sight < side)),
        "sight": sight,
        "max_player_level": draw(st.integers(1, 3)),
        "max_food_level": draw(st.none() | levels),
        "max_episode_steps": draw(st.integers(5, 30)),
        "force_coop": draw(st.booleans()),
        "normalize_reward": draw(st.booleans()),
        "observe_agent_levels": draw(st.booleans()),
        "penalty": draw(st.sampled_from([0.0, 0.1])),
    }


def test_foraging_steps_as_lbforaging_does():
    seen = Counter()

    @settings(max_examples=30)
    @given(fields(), st.sampled_from([None, 5, 12]), SEEDS)
    def check(kwargs, time_limit, seed):
        ours, theirs = both(FORAGING, kwargs, 2, time_limit=time_limit)
        rng, obs, _ = np.random.default_rng(seed), ours.reset(seed), theirs.reset(0)
        np.testing.assert_array_equal(obs.values, [lay_out_field(ours, theirs, x) for x in (0, 1)])
        for _ in range(25):
            action = scores(rng, ours, [0.04, 0.14, 0.14, 0.14, 0.14, 0.4])
            step = ours.step(action)
            assert_same_outcome(step, theirs.step(action))
            for copy in np.flatnonzero(step.ended):
                start = lay_out_field(ours, theirs, copy)
                np.testing.assert_array_equal(step.obs.values[copy], start)
            places = ours.storage.state["players"][0, :, : foraging.LEVEL]
            seen["one cell for two"] += len(np.unique(places, axis=0)) < len(places)
            seen["shared food"] += ((step.reward > 0).sum(axis=1) > 1).any()
            seen["penalty"] += (step.reward < 0).any()
            seen["cleared"] += (step.terminated & (step.reward > 0)).any()
            seen["cut"] += (step.ended & ~step.terminated[:, 0]).any()

    check()
    assert min(seen.values()) >= 3, seen


def plan_of(ours):
    return ours._program.layout.new.plan


def lay_out_floor(ours, env):
    """Puts rware where our first copy is, and gives what it then observes."""
    from rware.warehouse import Direction

    state, places = ours.storage.state, plan_of(ours)[[warehouse.X, warehouse.Y]].T
    shelves = state["floor"][0, warehouse.SHELF]
    by_cell = dict(zip(np.flatnonzero(shelves), env.shelfs, strict=True))
    for cell, shelf in by_cell.items():
        shelf.x, shelf.y = places[cell]
    env.request_queue = [by_cell[cell] for cell in np.flatnonzero(shelves == warehouse.REQUESTED)]
    assert len(env.request_queue) == env.request_queue_size
    for agent, (cell, facing, loaded, paid) in zip(env.agents, state["robots"][0], strict=True):
        (agent.x, agent.y), agent.dir, agent.has_delivered = places[cell], Direction(facing), paid
        agent.carrying_shelf = by_cell[cell] if loaded else None
    env._recalc_grid()
    world = SimpleNamespace(stream=state["stream"][0])

    def our_request(candidates):
        """rware chooses among its own candidates, by the cells that our stream draws."""
        by_place = {(shelf.x, shelf.y): shelf for shelf in candidates}
        while (place := tuple(places[World.below(world, len(places))])) not in by_place:
            pass
        return by_place[place]

    env.np_random = SimpleNamespace(choice=our_request)
    return np.concatenate([env._make_obs(agent) for agent in env.agents])


def head_start(ours):
    """Random play seldom delivers, so robots lift the requested shelves that they start under."""
    team, shelves = ours.storage.state["robots"][0], ours.storage.state["floor"][0, warehouse.SHELF]
    team[:, warehouse.LOADED] = shelves[team[:, warehouse.CELL]] == warehouse.REQUESTED


@st.composite
def floors(draw):
    layout, cells = draw(st.sampled_from([("xgx\ngxg\nxgx", 9), (".xg.\nxgxg\n.xg.\nx..x", 16)]))
    return {
        "layout": layout,
        "n_agents": draw(st.sampled_from([4, 3, 5, 1, cells - 1])),
        "request_queue_size": draw(st.sampled_from([4, 3, 4, 0])),
        "sensor_range": draw(st.integers(0, 2)),
        "normalised_coordinates": draw(st.booleans()),
        "max_inactivity_steps": draw(st.sampled_from([None, 20])),
        "max_steps": draw(st.sampled_from([None, 28])),
        "max_episode_steps": draw(st.sampled_from([20, 28, 99])),
    }


@pytest.mark.parametrize("reward_type", ["global", "individual", "two_stage"])
@pytest.mark.quick("individual")
def test_the_warehouse_steps_as_rware_does(reward_type):
    seen = Counter()

    @settings(max_examples=12)
    @given(floors(), st.sampled_from([None, 28]), SEEDS)
    def check(kwargs, time_limit, seed):
        ours, theirs = both(WAREHOUSE, kwargs | {"reward_type": reward_type}, time_limit=time_limit)
        rng, obs, _ = np.random.default_rng(seed), ours.reset(seed), theirs.reset(0)
        np.testing.assert_array_equal(obs.values[0], lay_out_floor(ours, theirs.envs[0].unwrapped))
        head_start(ours)
        lay_out_floor(ours, theirs.envs[0].unwrapped)
        for _ in range(30):
            action = scores(rng, ours, [0.02, 0.48, 0.15, 0.15, 0.2])
            step = ours.step(action)
            assert_same_outcome(step, theirs.step(action))
            seen["paid"] += step.reward.any()
            if step.ended[0]:
                seen["terminated" if step.terminated.any() else "cut"] += 1
                break

    check()
    assert len(+seen) == 3, seen


@pytest.mark.parametrize(("robots", "side"), [(4, 2), (4, 4), (8, 3), (9, 5), (16, 5), (24, 6)])
def test_crowded_robots_give_way_as_in_rware(robots, side):
    """From a new start each time, nearly all drive forward: into queues, rings and ties."""
    layout = "\n".join(["g" + "x" * (side - 1), *["x" * side] * (side - 1)])
    ours, theirs = both(WAREHOUSE, {"layout": layout, "n_agents": robots, "sensor_range": 0})
    rng, env = np.random.default_rng(0), theirs.envs[0].unwrapped
    theirs.reset(0)
    for seed in range(40):
        ours.reset(seed)
        team = ours.storage.state["robots"][0]
        on_rack = ours.storage.state["floor"][0, warehouse.SHELF, team[:, warehouse.CELL]] > 0
        team[:, warehouse.LOADED] = on_rack & (rng.random(robots) < seed % 3 / 2)
        if seed % 4 == 0:  # those in the first four cells face clockwise round them
            x, y = plan_of(ours)[[warehouse.X, warehouse.Y]][:, team[:, warehouse.CELL]]
            inside = (x < 2) & (y < 2)
            team[inside, warehouse.FACING] = np.array([[3, 1], [0, 2]])[y[inside], x[inside]]
        lay_out_floor(ours, env)
        action = scores(rng, ours, [0.05, 0.95, 0, 0, 0])
        assert_same_outcome(ours.step(action), theirs.step(action))


@settings(max_examples=30)
@given(st.lists(st.integers(0, 399), min_size=1, max_size=90, unique=True))
def test_the_order_of_a_set_is_pythons(cells):
    hashes = np.array([hash(divmod(cell, 20)) for cell in range(400)])
    expected = [20 * x + y for x, y in {divmod(cell, 20) for cell in cells}]
    cells, room = np.array(cells), np.zeros(scratch_shape(len(cells) - 1), np.int64)
    _put_in_set_order(cells, hashes, room[0], room[1])
    assert cells.tolist() == expected


def starts(envs, count):
    return np.concatenate([envs.reset(seed).values for seed in range(count // envs.copies)])


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        (FORAGING, {}),
        ("Foraging-5x5-4p-4f-v3", {"max_player_level": [1, 2, 3, 3]}),  # where not all foods fit
        ("Foraging-6x6-2p-2f-v3", {"min_food_level": [1, 3], "max_food_level": [1, 5]}),
        (WAREHOUSE, {"layout": "xx.\nxg.\nx.x", "n_agents": 3}),
    ],
)
@pytest.mark.quick("Foraging-[68]*", "rware-*")
def test_episodes_start_as_the_packages_do(env_id, kwargs):
    """Each value of the first observation, and each pair of one agent's, is spread alike."""
    ours = starts(make_envs(env_id, 5000, kwargs), 5000)
    theirs = starts(make_envs(env_id, 1, kwargs, reference=True), 300)
    rows, is_ours = np.concatenate([ours, theirs]), np.arange(5300) < 5000
    chances = []
    for values in (*rows.T, *(rows[:, i] - rows[:, j] for i in range(9) for j in range(i))):
        kinds, kind = np.unique(values, return_inverse=True)
        table = np.array(
            [np.bincount(kind[side], None, len(kinds)) for side in (is_ours, ~is_ours)]
        )
        assert table[0].all() or table[1, table[0] == 0].sum() < 2
        chances.append(chi2_contingency(table[:, table.sum(axis=0) >= 50]).pvalue)
    assert min(chances) > 0.001 / len(chances)


def play(envs, seed, steps):
    rng = np.random.default_rng(seed)
    actions = rng.random((steps, envs.copies, envs.team.action_size), np.float32)
    return [envs.step(action) for action in actions]


@pytest.mark.parametrize("saved_on_package", [False, True])
@pytest.mark.parametrize(
    ("env_id", "kwargs"), [("Foraging-5x5-6p-2f-v3", {}), (WAREHOUSE, {"max_steps": 5})]
)
def test_saved_episodes_go_on_exactly(env_id, kwargs, saved_on_package):
    keys = {"time_limit": 7, "frame_stack": 2, "common_reward": "sum"}
    envs = make_envs(env_id, 3, kwargs, reference=saved_on_package, **keys)
    envs.reset(1)
    play(envs, 0, 11)
    saved, expected = envs.state_dict(), play(envs, 1, 11)
    for _ in range(2):  # and again from what the resumed envs save
        again = make_envs(env_id, 3, kwargs, **keys)
        again.load_state_dict(saved)
        saved = again.state_dict()
        np.testing.assert_equal(play(again, 1, 11), expected)
    np.testing.assert_equal(again.reset(2), make_envs(env_id, 3, kwargs, **keys).reset(2))


@pytest.mark.parametrize(
    ("env_id", "kwargs", "wrappers", "named"),
    [
        (WAREHOUSE, {"msg_bits": 2}, [], "msg_bits: using rware"),
        (WAREHOUSE, {"observation_type": "image"}, [], "observation_type: using rware"),
        (FORAGING, {"field_size": (8, 9)}, [], "field_size: using lbforaging"),
        (FORAGING, {}, ["gymnasium.wrappers:OrderEnforcing"], "env.wrappers: using lbforaging"),
    ],
)
def test_what_a_world_lacks_falls_back_and_says_so(env_id, kwargs, wrappers, named, caplog):
    say_once.cache_clear()
    assert len(make_envs(env_id, 2, kwargs, wrappers=wrappers).envs) == 2
    assert named in caplog.text


def test_a_package_with_other_code_is_played_itself(monkeypatch, caplog):
    monkeypatch.setitem(grids._SOURCES, grids._WAREHOUSE, 0)
    assert not isinstance(make_envs(WAREHOUSE), GridBatch)
    assert "whose code is not that of 2.0.0" in caplog.text


@pytest.mark.parametrize(
    "env_id",
    ["lbforaging:Foraging-2s-10x10-3p-3f-v3", "rware:rware-small-4ag-hard-v2", "rware-large-19ag"],
)
def test_ids_are_taken_as_people_write_them(env_id):
    assert isinstance(make_envs(env_id), GridBatch)
    assert not names_outside_code(env_id)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="reward_type must be one of global, individual, two_st"):
        make_envs(WAREHOUSE, 1, {"reward_type": "shared"})
    with pytest.raises(InputError, match=r"no option 'sigth'.*sight"):
        make_envs(FORAGING, 1, {"sigth": 2})
    envs = make_envs(FORAGING)
    envs.reset(0)
    with pytest.raises(FloatingPointError, match="NaN"):
        envs.step(np.array([[0] * 11 + [np.nan]], np.float32))
    with pytest.raises(ValueError, match="shape"):
        envs.step(np.zeros((2, 12), np.float32))


def test_mamujoco_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium_robotics", None)
    with pytest.raises(InputError, match=r"oarlock\[mamujoco\]"):
        make_envs("gymnasium_robotics.mamujoco_v1:parallel_env")
