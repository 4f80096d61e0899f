import json
import sys

import numpy as np
import pytest

from tests.support.cue import Cue
from tests.support.processes import WITH_GAME, needs, unsr
from unsr_plugin import config as configs
from unsr_plugin.envs import FAMILIES, make_env, probe
from unsr_plugin.envs.watched import WatchedEnv
from unsr_plugin.errors import UnsrError


def shipped(name, **changes):
    config = configs.environment(name)
    return make_env(config["env"], **{**config["env_args"], **changes})


@pytest.mark.parametrize("continuing", [False, True])
@pytest.mark.parametrize(
    ("name", "limit", "stop"),
    [
        pytest.param("smax", {"max_steps": 2}, 4, marks=needs("jaxmarl")),
        pytest.param("smaclite", {"time_limit": 3}, 1, marks=needs("smaclite")),
    ],
)
def test_running_out_of_time_is_a_defeat_unless_the_episode_continues(
    name, limit, stop, continuing
):
    env = shipped(name, **limit, continuing_episode=continuing, seed=0)
    env.reset()
    start = env.get_state()
    steps = [env.step(np.full(env.n_agents, stop)) for _ in range(env.episode_limit)]
    assert [done for _, done, _ in steps] == [False, False, True]
    assert steps[-1][2].get("episode_limit", False) == continuing
    assert not steps[-1][2]["battle_won"]
    assert np.abs(env.get_state()).max() <= 1
    env.reset()
    assert np.array_equal(env.get_state(), start) == (name == "smaclite")  # whose start is fixed


@needs("jaxmarl")
def test_a_win_in_smax_returns_20_and_a_step_compiles_once():
    env, returns = shipped("smax", map_name="3m"), np.zeros(32)
    batch, running, won = env.make_batch(32), np.arange(32), np.zeros(32, bool)
    seen = batch.reset(0, 32)
    while len(running):
        wishes = np.array([0, 2, 0, 0, 1, 5, 4, 3]) * seen.avail_actions  # go east, and focus fire
        seen, outcome = batch.step(wishes.argmax(-1), running)
        returns[running] += outcome.reward
        won[running] = [info.get("battle_won", False) for info in outcome.infos]
        running, seen = running[~outcome.done], type(seen)(*(part[~outcome.done] for part in seen))
    assert won.any()
    assert returns[won] == pytest.approx(20, abs=1e-3)
    assert (returns[~won] < 10.001).all()
    assert batch._advance._cache_size() == 1


@needs("jaxmarl")
def test_every_smax_map_has_a_layout():
    from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO

    for name, scenario in MAP_NAME_TO_SCENARIO.items():
        layout = probe.find_layout(shipped("smax", map_name=name), {})
        assert (layout.n_slots, layout.n_targeted) == (
            len(scenario.unit_types) + 1,
            scenario.num_enemies,
        )


@needs("mpe2")
def test_simple_spread_is_cut_into_its_entities_and_its_limit_is_a_truncation():
    env = shipped("simple_spread", seed=1, episode_limit="25")  # as if quoted in the YAML
    _, landmarks, allies, _ = probe.find_layout(env, configs.environment("simple_spread")).segments
    env.reset()
    steps = [env.step([1, 2, 3]) for _ in range(25)]
    assert [(done, info["episode_limit"]) for _, done, info in steps[-2:]] == [
        (False, False),
        (True, True),
    ]
    world = env.env.unwrapped.world
    for segment, things in ((landmarks, world.landmarks), (allies, world.agents[1:])):
        offsets = [thing.state.p_pos - world.agents[0].state.p_pos for thing in things]
        np.testing.assert_allclose(
            env.get_obs()[0, segment.offset : segment.stop], np.ravel(offsets), atol=1e-6
        )


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        ("get_obs", lambda obs: obs[:, 1:], r"get_obs\(\) has shape \(2, 12\), but .* \(2, 13\)"),
        ("get_obs", lambda obs: [obs[0], obs[1, 1:]], "ragged"),
        ("get_state", lambda state: state * np.nan, r"get_state\(\) is not finite at \[0\]"),
        ("get_avail_actions", lambda mask: mask * [[1], [0]], "leaves agent 1 no action"),
        ("step", lambda result: ([0, 0], *result[1:]), "one team reward"),
    ],
)
def test_the_check_of_an_env_names_the_fault(method, fault, message):
    cue = Cue()
    sound = getattr(cue, method)
    setattr(cue, method, lambda *given: fault(sound(*given)))
    env = WatchedEnv(lambda seed: cue, probe.find_layout(cue, {}), {"seed": 0})
    env.reset()
    with pytest.raises(UnsrError, match=message):
        getattr(env, method)(*[[0, 0]] * (method == "step"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_missing_package_is_named(family, monkeypatch):
    monkeypatch.setitem(sys.modules, FAMILIES[family][0].partition(":")[0], None)
    with pytest.raises(UnsrError, match="install") as raised:
        make_env(family)
    assert FAMILIES[family][1] in str(raised.value)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        pytest.param(
            "sc2",
            ["env_args.obs_all_health=False", "env_args.obs_own_health=False"],
            marks=needs("smac"),
        ),
        pytest.param(
            "sc2v2",
            ["env_args.map_name=terran_5_vs_5", "env_args.obs_timestep_number=True"],
            marks=needs("smacv2"),
        ),
        pytest.param("smaclite", [], marks=needs("smaclite")),
        pytest.param("simple_spread", [], marks=needs("mpe2")),
        pytest.param("smax", ["env_args.map_name=smacv2_5_units"], marks=needs("jaxmarl")),
    ],
)
def test_each_family_trains_evaluates_and_is_explained(trainer, name, settings):
    env, short = (
        WITH_GAME if name.startswith("sc2") else {},
        ["t_max=150", "batch_size=2", "minibatches=1"],
    )
    record = trainer.run(
        *short, "test_nepisode=2", *settings, config="unsr_plus", env_config=name, env=env
    )
    saved, page = record.facts["checkpoints"], trainer.folder / "page.html"
    assert np.isfinite(record.metrics["loss_td"]["values"]).all()
    assert record.facts["game_build"]
    assert json.loads(unsr("evaluate", saved, "--json", env=env))["n_episodes"] == 2
    unsr("explain", saved, "--out", page, env=env)
    assert ('"units":' in page.read_text()) == (name != "simple_spread")
