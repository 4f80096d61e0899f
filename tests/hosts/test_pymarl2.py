"""In a fresh copy of the real PyMARL2, named by PYMARL2_PATH."""

import json
import math
import os
import signal
import subprocess
import sys

import pytest

from tests.support import builders
from tests.support.processes import ENDLESS, ROOT, WITH_GAME, Job, needs, running, unsr
from unsr_plugin import compat

SHORT = ["t_max=250", "test_nepisode=2", "batch_size=2", "minibatches=2", "learner_log_interval=1"]
EPISODE_RUNNER = ["runner=episode", "batch_size_run=1"]


def assert_trained(record):
    assert record.run["status"] == "COMPLETED"
    assert all(map(math.isfinite, record.metrics["loss_td"]["values"]))


def on_smac(trainer, *settings, env=None, **options):
    return trainer.start(*settings, env_config="sc2", env={**WITH_GAME, **(env or {})}, **options)


@needs("smac")
@pytest.mark.parametrize("runner", [[], EPISODE_RUNNER], ids=["parallel", "episode"])
@pytest.mark.parametrize("map_name", ["corridor", "MMM2", "3m", "1o_2r_vs_4r"])
def test_the_users_command_trains_on_smac(host, database, map_name, runner):
    on_smac(host, f"env_args.map_name={map_name}", *SHORT, "t_max=500", *runner).finish()
    assert_trained(host.records[0])
    assert database.runs.find_one()["status"] == "COMPLETED"
    assert database.metrics.find_one({"name": "loss_td"})


@needs("smac")
@pytest.mark.parametrize("config", ["qmix", "vdn", "qplex", "qtran", "ow_qmix"])
def test_the_hosts_own_algorithms_still_train_and_uninstall_leaves_no_trace(host, config):
    on_smac(host, "t_max=150", "test_nepisode=2", "batch_size=2", config=config).finish()
    assert host.records[0].run["status"] == "COMPLETED"
    assert any("loss" in name for name in host.records[0].metrics)
    (host.config_folder / "cue.yaml").unlink()
    unsr("uninstall", host.folder)
    status = ["git", "status", "--porcelain", "--", "src", ":!*.pyc"]
    assert subprocess.check_output(status, cwd=host.folder) == b""


@needs("smac")
def test_without_the_game_or_with_a_mistyped_map_a_run_stops_at_once(trainer, tmp_path):
    job = trainer.start(env_config="sc2", env={"SC2PATH": str(tmp_path / "none")}).finish(
        1, seconds=60
    )
    assert "StarCraft II was not found" in job.output.splitlines()[-1]
    assert (
        "Did you mean '5m_vs_6m'" in on_smac(trainer, "env_args.map_name=5m_vs6m").finish(1).output
    )
    assert not trainer.records


@needs("smac")
@pytest.mark.parametrize("ending", ["signal", "worker killed", "episode runner"])
def test_no_game_outlives_a_run(trainer, ending):
    pids, runner = trainer.folder / "pids", EPISODE_RUNNER * (ending == "episode runner")
    job = on_smac(
        trainer, *SHORT, ENDLESS, "save_model_interval=1", *runner, env={"STANDIN_PIDS": str(pids)}
    )
    job.wait_for(trainer.checkpoints)
    games = [int(pid) for pid in pids.read_text().split()]
    assert running(games) == games
    if ending == "worker killed":
        os.kill(os.getpgid(games[0]), signal.SIGKILL)
    else:
        job.process.terminate()
    job.finish(1 if ending == "worker killed" else 128 + signal.SIGTERM, seconds=20)
    assert not running(games)


@needs("smac")
def test_a_crash_of_the_game_is_a_truncation_and_no_defeat(trainer):
    on_smac(trainer, *SHORT, env={"STANDIN_CRASH_LOOP": "40"}).finish()
    record = trainer.records[0]
    assert any("game_crashed" in name for name in record.metrics)
    if trainer.host:  # its first episodes are for training, and ours for a test
        replay = compat.load(record.checkpoints[-1] / "replay/0.th")
        steps = replay["slots"][0] - 1
        assert steps == 5
        assert not replay["terminated"][: steps + 1].any()
        assert replay["state"][steps].equal(replay["state"][steps - 1])


@needs("smac")
def test_evaluation_reports_every_episode_and_writes_a_replay(host):
    on_smac(host, *SHORT).finish()
    folder, replays = host.records[0].facts["checkpoints"], host.folder / "replays"
    playing = [f"checkpoint_path={folder}", "save_replay=True", f"env_args.replay_dir={replays}"]
    assert "Played 5 episodes" in on_smac(host, *playing, "test_nepisode=5").finish().output
    lengths = host.records[-1].metrics["test_ep_length_mean"]["values"]
    (replay,) = replays.iterdir()
    assert len(lengths) == 1
    assert 0 <= int(replay.read_text().split()[0]) - 8 * 5 * lengths[0] < 50  # the game's own count
    result = json.loads(unsr("evaluate", folder, "--json", "--save-replay", replays, env=WITH_GAME))
    assert {str(path) for path in replays.iterdir()} == {str(replay), result["replay"]}


@needs("smac")
def test_the_doctor_gives_remedies_and_plays(pymarl2, tmp_path):
    sick = Job(
        [sys.executable, "-m", "unsr_plugin", "doctor", pymarl2], ROOT, {"SC2PATH": "none"}
    ).finish(1)
    assert "run unsr install" in sick.output
    assert "SC2PATH" in sick.output
    unsr("install", pymarl2)
    assert "made one update" in unsr("doctor", pymarl2, "--play", "bane_vs_hM", env=WITH_GAME)


@pytest.mark.parametrize("config", builders.FAMILY)
def test_each_config_trains_saves_resumes_and_evaluates(host, config):
    saved = f"checkpoint_path={host.run('t_max=100', config=config).facts['checkpoints']}"
    assert_trained(host.run(saved, "t_max=250", config=config))
    assert (
        len(host.run(saved, "evaluate=True", config=config).metrics["test_return_mean"]["values"])
        == 1
    )


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ("unsr", ["mixer=qatten", "mixer_args.agent_own_state_size=2"]),
        ("unsr", ["mixer=examples/own_parts.py:WeightedSum", "mixer_args.width=4"]),
        ("qmix", ["mac=unsr_agent"]),
    ],
)
def test_parts_of_ours_the_hosts_and_the_users_mix(host, config, settings):
    (host.folder / "examples").symlink_to(ROOT / "examples")
    assert_trained(host.run(*settings, "t_max=200", config=config))


def test_rnn_qmix_computes_what_the_hosts_qmix_does(host):
    script = ROOT / "tests/support/compare_with_qmix.py"
    env = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(host.folder / "src")])}
    assert float(Job([sys.executable, script], host.folder, env).finish().output.split()[-1]) < 1e-5


@needs("jaxmarl")
def test_smax_trains_in_the_host(host):
    assert_trained(host.run(*SHORT, env_config="smax"))
