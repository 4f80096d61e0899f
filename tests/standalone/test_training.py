import json
import shutil
import signal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.processes import ENDLESS, ROOT, needs, unsr
from unsr_plugin import compat
from unsr_plugin.standalone.evaluate import wilson_interval
from unsr_plugin.standalone.selector import epsilon_greedy


def assert_same_networks(first, second):
    for name in ("agent.th", "mixer.th"):
        a, b = compat.load(first / name), compat.load(second / name)
        assert all(torch.equal(a[key], b[key]) for key in a)


def points_after(record, step):
    series = record.metrics.items()
    return {(name, t, v) for name, s in series for t, v in zip(s["steps"], s["values"]) if t > step}


@given(seed=st.integers(0, 10**6), epsilon=st.sampled_from([0, 0.5, 1]))
def test_no_unavailable_action_is_ever_chosen(seed, epsilon):
    rng = np.random.default_rng(seed)
    available = rng.random((50, 4, 6)) < 0.3
    available[..., 3] |= ~available.any(-1)
    q = np.where(available, -1e30, 1e30)
    assert np.take_along_axis(
        available, epsilon_greedy(q, available, epsilon, rng)[..., None], -1
    ).all()


def test_a_cooperative_task_that_needs_memory_is_learnt(standalone):
    """Without memory, the best that the team can do is one third.

    V(s) is off: it alone can fit that third, and learning then stalls there on many seeds.
    """
    schedule = [
        "t_max=15000",
        "epsilon_anneal_time=20000",
        "td_lambda=1",
        "mixer_state_value=False",
    ]
    sizes = ["batch_size=128", "buffer_size=2000", "batch_size_run=8", "minibatches=2"]
    record = standalone.run(*schedule, *sizes, "test_interval=3000", "test_nepisode=48", "seed=1")
    wins = record.metrics["test_battle_won_mean"]["values"]
    assert wins[0] < 0.6
    assert max(wins) == 1


@pytest.mark.parametrize(
    "env", ["cue", pytest.param("smax", marks=[needs("jaxmarl"), pytest.mark.extended])]
)
def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(standalone, env):
    often = [f"{kind}_interval=200" for kind in ("save_model", "test", "runner_log", "learner_log")]
    settings = ["seed=3", "target_update_interval=10", "test_nepisode=2", *often]
    job = standalone.start(*settings, ENDLESS, env_config=env)
    job.wait_for(lambda: len(standalone.checkpoints()) >= 2)
    job.process.send_signal(signal.SIGTERM)
    job.finish(128 + signal.SIGTERM)
    broken = standalone.records[0]
    step = int(broken.checkpoints[-1].name)
    settings.append(f"t_max={step + 500}")
    resumed = standalone.run(
        *settings, f"checkpoint_path={broken.facts['checkpoints']}", env_config=env
    )
    unbroken = standalone.run(*settings, env_config=env, env={"OMP_NUM_THREADS": "1"})

    assert_same_networks(resumed.checkpoints[-1], unbroken.checkpoints[-1])
    assert points_after(broken, -1) | points_after(resumed, -1) == points_after(unbroken, -1)
    assert not points_after(broken, -1) & points_after(resumed, -1)
    assert resumed.facts["continues"]["id"] == broken.facts["id"]
    assert [(step / "replay").exists() for step in broken.checkpoints].count(True) == 1


def test_a_kill_in_a_resumed_runs_first_save_goes_back_to_the_run_before(standalone):
    first = standalone.run("t_max=50")
    second = standalone.run("t_max=100", f"checkpoint_path={first.facts['checkpoints']}")
    shutil.rmtree(second.checkpoints[-1] / "replay")
    third = standalone.run("t_max=100", f"checkpoint_path={second.facts['checkpoints']}")
    assert third.facts["continues"] == second.facts["continues"]
    assert third.facts["continues"]["replay_restored"]


def test_a_checkpoint_as_a_hosts_own_loop_saves_it_resumes_at_its_step(standalone):
    step = standalone.run("t_max=50").checkpoints[-1]
    shutil.rmtree(step / "replay")
    (step / "progress.json").unlink()
    continues = standalone.run("t_max=100", f"checkpoint_path={step.parent}").facts["continues"]
    assert (continues["id"], continues["t_env"]) == (None, int(step.name))


def test_evaluate_plays_exactly_the_episodes_asked_for(standalone, tmp_path):
    folder, diary = standalone.run("t_max=100").facts["checkpoints"], tmp_path / "diary"
    result = json.loads(
        unsr("evaluate", folder, "--json", "with", "test_nepisode=7", f"env_args.diary={diary}")
    )
    assert result["n_episodes"] == len(diary.read_text().splitlines()) == 7
    low, high = result["test_battle_won_interval"]
    assert low <= result["test_battle_won_mean"] == result["test_return_mean"] <= high
    assert "Win rate" in unsr("evaluate", folder)


def test_wilsons_interval_has_its_published_value():
    assert wilson_interval(81 / 263, 263) == pytest.approx(
        [0.2553, 0.3662], abs=1e-4
    )  # Newcombe 1998


def test_format_1_opens_resumes_and_plays(standalone):
    stored = ROOT / "tests/data/format1"
    expected = json.loads((stored / "expected.json").read_text())
    from unsr_plugin import load_policy

    policy = load_policy(stored / "models/tiny")
    for obs, q in zip(expected["obs"], expected["q"]):
        policy.act(obs, np.ones((2, 4)))
        np.testing.assert_allclose(policy.q, q, atol=1e-5)
    shutil.copytree(stored / "models/tiny", standalone.folder / "tiny")
    moved = f"env={ROOT / 'tests/support/cue.py'}:Cue"  # it was saved under another path
    assert "4 episodes" in unsr("evaluate", "tiny", "with", moved, cwd=standalone.folder)
    record = standalone.run(*expected["settings"], "t_max=200", "checkpoint_path=tiny")
    assert record.facts["continues"]["replay_restored"]
    assert record.config["seed"] == 1
    assert min(record.metrics["episode"]["steps"]) > record.facts["continues"]["t_env"] > 0
