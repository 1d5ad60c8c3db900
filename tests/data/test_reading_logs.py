"""Logs as people have them give the same steps, or an error that says where the fault is."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

import oarlock
from oarlock.config.checking import check
from oarlock.data.dataset import Dataset
from oarlock.data.reading import read_log
from oarlock.data.spaces import stand_in_for_env
from oarlock.envs import make_envs

HEADER = "obs_0,obs_1,action,reward,terminal,timeout"
ROWS = ["1.5,1200,2,-0.25,0,0", "2.5,1300,4,1250.5,1,0", "3.5,1400,6,3,0,1", "4.5,1500,10,4,0,0"]
CLEAN = "\n".join([HEADER, *ROWS, "5.5,1600,0,5,1,0", ""])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


class Plant(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(0, 10, (1,))


def dataset(path, env=Plant, algorithm="td3bc", env_keys=(), **keys):
    keys = {"algorithm": algorithm, "total_steps": 1, "data": {"source": str(path), **keys}}
    config = check(keys | {"env": ({"id": "any"} if env else {}) | dict(env_keys)})
    log = read_log(config, ())
    return Dataset(log, (make_envs(env) if env else stand_in_for_env(log, config)).codec, config)


def steps(path, **keys):
    data = dataset(path, **keys)
    return {name: x.tolist() for name, x in data.rows(data.training).items()}


@pytest.fixture
def written(tmp_path):
    def write(content, name="log.csv"):
        if isinstance(content, dict):
            np.savez(path := tmp_path / "log.npz", **content)
        else:
            (path := tmp_path / name).write_bytes(content.encode())
        return path

    return write


def test_a_step_leads_to_the_next_row_unless_its_episode_ends(written):
    rows = steps(written(CLEAN))  # the third was cut short, and nothing says where it led
    assert rows["obs"] == [[1.5, 1200], [2.5, 1300], [4.5, 1500], [5.5, 1600]]
    assert np.ravel(rows["action"]) == pytest.approx([-0.6, -0.2, 1, -1])
    assert rows["reward"] == [[-0.25], [1250.5], [4], [5]]
    assert rows["terminal"] == [[False], [True], [False], [True]]
    assert rows["next_obs"][::2] == [[2.5, 1300], [5.5, 1600]]


def with_cells(change, text=CLEAN, separator=","):
    rows = [change(line.split(separator)) for line in text.splitlines()]
    return "\n".join(map(separator.join, rows))


@pytest.mark.parametrize(
    "text",
    [
        GERMAN,
        "sep=;\r\n" + GERMAN.replace("\n", "\r\n").replace("1250,5", "1.250,5"),
        GERMAN.replace("1250,5", "1\xa0250,5").replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace(",", "\t"),
        "# " + CLEAN.replace(",", " "),
        "\ufeff" + CLEAN.replace(",", ", ").replace("\n", "\r"),
        CLEAN.replace("1250.5", '"1,250.5"').replace("1200", '"1,200"'),
        "Action log, observations of 2024,,,,\n\n" + CLEAN.replace("\n", "\n,,,,,\n"),
        CLEAN.replace(ROWS[3], f"{HEADER}\n{ROWS[3]}"),
        CLEAN.replace(",0,0", ",FALSE,").replace(",1,0", ",TRUE,no"),
        CLEAN.replace(HEADER, "Obs[0],Obs[1],Action,Reward ($),Terminated,Truncated"),
        with_cells(lambda cells: cells[::-1]),
        with_cells(lambda cells: ["" if "reward" in cells else "x", *cells, ""]),
        with_cells(lambda cells: [f'"{x}"'.replace(".", ",") for x in cells]),
        with_cells(lambda cells: [*cells, "reward_forward" if "reward" in cells else "9"]),
    ],
)
def test_a_csv_as_a_spreadsheet_saves_it_is_the_clean_one(written, text):
    assert steps(written(text, "other.csv")) == steps(written(CLEAN))


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=2, max_size=6), st.booleans())
def test_any_number_comes_back_with_either_decimal_mark(written, values, comma):
    text = "obs_0;obs_1;action\n" + "".join(f"{x:,.9f};0.5;1\n" for x in values)
    text = text.translate(str.maketrans(".,", ",.")) if comma else text
    read = np.array(steps(written(text), algorithm="bc")["obs"])[:, 0]
    np.testing.assert_allclose(read, values, rtol=1e-6, atol=1e-8)


def test_columns_with_names_of_their_own(written):
    text = CLEAN.replace(HEADER, "Level (m),Flow,Valve,Profit,Done,Cut")
    keys = {"observations": ["level (m)", "F*"], "actions": "Valve", "rewards": "Profit"}
    assert steps(written(text), **keys, terminals="Done", timeouts="Cut") == steps(written(CLEAN))


ARRAYS = {
    "observations": np.arange(10.0).reshape(5, 2),
    "actions": np.full(5, 5.0),
    "rewards": np.arange(5),
    "terminals": np.zeros(5, bool),
}


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (CLEAN.replace("action", "valve"), {}, r"log.csv has no column of actions.*valve"),
        (CLEAN.replace("reward", "profit"), {}, "log.csv has no column of rewards"),
        (CLEAN, {"rewards": "rewad"}, "no column 'rewad'.*Did you mean 'reward'"),
        (CLEAN.replace("1300", "NaN"), {}, "log.csv, row 3, column 'obs_1': it is empty or NaN"),
        ("Title\n\n" + CLEAN.replace("1250.5", ""), {}, "row 5, column 'reward': it is empty"),
        (CLEAN.replace("1300", "1e60"), {}, "row 3, column 'obs_1': it is infinite"),
        (CLEAN.replace("1300", "#N/A"), {}, "row 3, column 'obs_1': '#N/A' is not a number"),
        (CLEAN.replace("1300,", ""), {}, "row 3, column 'timeout': the row does not line up"),
        (CLEAN.replace("2.5", "2,5"), {}, "row 3, column 'timeout': the row does not line up"),
        (CLEAN.replace(",10,", ",11,"), {}, "row 5, column 'action': 11 is outside.* 0 to 10"),
        (CLEAN.replace("3,0,1", "3,0,2"), {}, "row 4, column 'timeout': 2 is not 0 or 1"),
        (GERMAN.replace("3,5", "3.5"), {}, "row 4, column 'obs_0': '3.5' is not a number with"),
        ("obs_0;obs_1;action\n1,200;1;1\n", {}, "row 2, column 'obs_0'.*ambiguous.*data.decimal"),
        ("obs_0;obs_1;action\n1.200;1;1\n", {}, "ambiguous.*data.decimal"),
        (CLEAN.replace("terminal,timeout", "done,x"), {}, "'done', which is ambiguous"),
        (CLEAN.replace("terminal,timeout", "x,y"), {}, "no column that says where an episode"),
        (CLEAN.replace("obs_1", "obs_0"), {}, "two columns called 'obs_0'"),
        (CLEAN.replace("obs_1", "x"), {}, "1 columns of observations.*needs 2"),
        (CLEAN.encode("utf-16").decode("latin-1"), {}, "Save it as CSV UTF-8"),
        (
            "obs_0\tobs_1\taction\tterminal\n" + "1.200\t0\t1\t0\n" * 5000 + "1.200\t7,5\t1\t1\n",
            {},
            "ambiguous.*data.decimal",
        ),
        (HEADER, {}, "no rows under its header"),
        ("obs_0,obs_1,action,episode\n1,1,1,a\n1,1,1,b\n1,1,1,a", {}, "row 4.*Sort the rows"),
        (ARRAYS | {"rewards": np.zeros(4)}, {}, r"log.npz: rewards is shaped \[4\]"),
        (ARRAYS | {"actions": np.r_[1, 1, -1, 1, 1]}, {}, "row 2, column actions: -1 is outside"),
        (ARRAYS | {"rewards": np.array([{}] * 5)}, {}, "no pickle is loaded"),
    ],
)
def test_a_fault_is_refused_with_its_place(written, content, keys, message):
    with pytest.raises(oarlock.InputError, match=message):
        dataset(written(content), **keys)


def test_a_time_limit_with_its_next_observation_is_learned_from(written):
    later = {"next_observations": ARRAYS["observations"] + 2, "timeouts": np.r_[0, 1, 0, 0, 0]}
    later["next_observations"][1] = -7
    data = dataset(written(ARRAYS | later))
    rows = data.rows(data.training, next_actions=True)
    assert rows["next_obs"][:, 0].tolist() == [2, -7, 6, 8, 10] and not rows["terminal"].any()
    assert rows["has_next"].ravel().tolist() == [True, False, True, True, False]


def test_a_change_of_episode_is_a_time_limit(written):
    rows = steps(written(ARRAYS | {"episode": np.array([*"aabbb"])}))
    assert (np.ravel(rows["reward"]).tolist(), np.any(rows["terminal"])) == ([0, 2, 3], False)


@pytest.mark.parametrize("later", ["next_obs_flow,next_obs_level", "obs_flow_next,obs_level_next"])
def test_next_observations_are_matched_by_name(written, later):
    text = f"obs_level,obs_flow,action,reward,Episode No,{later}\n1,100,1,0,1,200,2\n"
    rows = steps(written(text))
    assert (rows["obs"], rows["next_obs"]) == ([[1, 100]], [[2, 200]])


def test_a_stack_of_frames_has_only_rows_that_follow_each_other(written):
    later = {"next_observations": ARRAYS["observations"] + 50}
    rows = steps(written(ARRAYS | later), env_keys={"frame_stack": 2})
    assert rows["obs"][1] == [2, 3, 2, 3]


def test_with_no_env_a_team_and_its_choices_follow_from_the_names(written):
    header = "obs.a,obs.b.0,obs.b.1,obs.b.2,action.a,action.b,reward.a,reward.b,terminal\n"
    team = dataset(written(header + "1,2,3,4,0,1,0,0,1\n" * 20), env=None, algorithm="bc").team
    assert (team.names, team.obs_sizes) == (("a", "b"), (1, 3))
    text = "obs,action,action_mask_0,action_mask_1,action_mask_2,terminal\n" + "1,1,1,1,1,1\n" * 20
    assert dataset(written(text), env=None, algorithm="bc").team.actions[0].choices == (3,)


def test_a_stack_of_frames_stays_within_its_episode(written):
    rows = steps(written(ARRAYS | {"episode": np.r_[0, 0, 1, 1, 1]}), env_keys={"frame_stack": 2})
    assert rows["obs"] == [[0, 1, 0, 1], [4, 5, 4, 5], [4, 5, 6, 7]]
    assert rows["next_obs"] == [[0, 1, 2, 3], [4, 5, 6, 7], [6, 7, 8, 9]]


@pytest.mark.parametrize(
    ("algorithm", "actions", "keys", "continuous", "choices"),
    [
        ("bc", [1, 2, 3, 1, 2], {}, 0, (3,)),
        ("bc", [0, 100, 30, 1, 2], {}, 1, ()),
        ("td3bc", [1, 2, 3, 1, 2], {}, 1, ()),
        ("dqn", [1, 2, 3, 1, 2], {"choices": 6}, 0, (6,)),
    ],
)
def test_with_no_env_the_spaces_follow_a_rule(
    written, algorithm, actions, keys, continuous, choices
):
    path = written(ARRAYS | {"actions": np.array(actions, float)})
    (action,) = dataset(path, None, algorithm, **keys).team.actions
    assert (action.continuous, action.choices) == (continuous, choices)


def test_whole_episodes_are_held_out(written):
    arrays = {"observations": np.zeros((100, 2)), "actions": np.arange(100) / 10}
    data = dataset(written(arrays | {"episode": np.arange(100) // 5}), None, "bc")
    assert len(data.held_out) == 10 and len({*data.held_out // 5}) == 2
    assert sorted([*data.held_out, *data.training]) == [*range(100)]


def test_loading_takes_less_than_twice_the_size(written):
    rng, rows = np.random.default_rng(0), 300_000
    arrays = {"observations": rng.random((rows, 2), "f"), "actions": rng.random(rows, "f")}
    arrays |= {"rewards": rng.random(rows, "f"), "terminals": np.arange(rows) % 50 == 0}
    arrays["next_observations"] = np.roll(arrays["observations"], -1, axis=0)
    path = written(arrays)
    tracemalloc.start()
    dataset(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * path.stat().st_size


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_gives_the_steps_that_it_collected(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, played, episodes = gymnasium.make("CartPole-v1", max_episode_steps=12), [], []
    for seed in range(4):
        seen, own = [env.reset(seed=seed)[0]], []
        while not (own and any(own[-1][2:])):
            action = 1 if seed % 2 else len(own) % 2
            after, reward, terminal, cut, _ = env.step(action)
            played.append((seen[-1], np.eye(2)[action], [reward], after, [terminal]))
            seen.append(after)
            own.append((action, reward, terminal, cut))
        names = "actions", "rewards", "terminations", "truncations"
        fields = dict(zip(names, map(list, zip(*own, strict=True)), strict=True))
        episodes.append(minari.data_collector.EpisodeBuffer(observations=seen, **fields))
    minari.create_dataset_from_buffers("test/pole-v0", episodes, env)
    rows = steps("test/pole-v0", env="CartPole-v1", algorithm="dqn")
    assert 0 < np.sum(rows["terminal"]) < 4
    assert dataset("test/pole-v0", "CartPole-v1", "dqn").logged_return == len(played) / 4
    names = "obs", "action", "reward", "next_obs", "terminal"
    for name, values in zip(names, zip(*played, strict=True), strict=True):
        np.testing.assert_array_equal(rows[name], values)


WORDS = "obs,action,reward,episode\n1,Run,1,a\n2, fix ,2,a\n3,run,4,b\n4,run,8,b\n5,fix,0,b\n"


def test_actions_may_be_words(written):
    keys = {"env": None, "algorithm": "dqn", "action_names": ["run", "fix", "scrap"]}
    data = dataset(written(WORDS), **keys)
    assert data.actions(np.arange(5)).tolist() == np.eye(3)[[0, 1, 0, 0, 1]].tolist()
    with pytest.raises(oarlock.InputError, match=r"row 6, column 'action': 'fx' is not among"):
        dataset(written(WORDS.replace("5,fix", "5,fx")), **keys)
    with pytest.raises(oarlock.InputError, match=r"row 2.*list them as data.action_names"):
        dataset(written(WORDS), env=None, algorithm="dqn")
    with pytest.raises(oarlock.InputError, match=r"Words go in data.action_names"):
        dataset(written(WORDS), env=None, algorithm="dqn", choices=["run", "fix"])


def test_the_logs_own_return_is_that_of_its_whole_episodes(written):
    keys = {"env": None, "algorithm": "dqn", "action_names": ["run", "fix"]}
    assert dataset(written(WORDS + "6,run,99,c\n"), **keys).logged_return == (3 + 12) / 2
    assert dataset(written(CLEAN)).logged_return == (1250.25 + 3 + 9) / 3


@pytest.mark.parametrize("space", [Discrete(2, start=1), Discrete(3), Box(0, 2, (1,))])
def test_named_actions_must_be_the_envs(written, space):
    env = type("Env", (Plant,), {"observation_space": Box(0, 9, (1,)), "action_space": space})
    with pytest.raises(oarlock.InputError, match=r"must be a Discrete\(2\)"):
        dataset(written(WORDS), env=env, algorithm="bc", action_names=["run", "fix"])
