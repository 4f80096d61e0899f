"""Every checkout that an environment variable names, and the hosts that are not edited."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.conftest import fresh_copy
from tests.support.processes import (
    ENDLESS,
    SMALL,
    SUPPORT,
    WITH_GAME,
    Job,
    Record,
    Trainer,
    needs,
    unsr,
)
from unsr_plugin import compat, load_policy

pytestmark = pytest.mark.extended

HOSTS = {
    "PYMARL_PATH": "PyMARL ",
    "PYMARL2_PATH": "PyMARL2",
    "PYMARL3_PATH": "PyMARL3",
    "EPYMARL_PATH": "EPyMARL",
}
SHORT = ["t_max=150", "test_nepisode=2", "batch_size=2", "minibatches=2", "learner_log_interval=1"]
EPISODE_RUNNER = ["runner=episode", "batch_size_run=1"]


def installed(variable, folder):
    assert HOSTS[variable] in unsr("install", fresh_copy(variable, folder))
    return Trainer(folder, host=True)


@pytest.fixture(params=HOSTS)
def any_host(request, tmp_path):
    return installed(request.param, tmp_path)


def assert_trained(record):
    assert record.run["status"] == "COMPLETED"
    assert np.isfinite(record.metrics["loss_td"]["values"]).all()


@needs("jaxmarl")
def test_install_train_on_smax_resume_evaluate_and_uninstall(any_host):
    first = any_host.run(*SHORT, env_config="smax")
    saved = f"checkpoint_path={first.facts['checkpoints']}"
    resumed = any_host.run(*SHORT, saved, "t_max=300", *EPISODE_RUNNER, env_config="smax")
    assert_trained(first), assert_trained(resumed)
    assert resumed.facts["continues"]["replay_restored"]
    assert (
        "Played 3 episodes"
        in any_host.start(saved, "evaluate=True", "test_nepisode=3", env_config="smax")
        .finish()
        .output
    )
    assert len(any_host.records[-1].metrics["test_return_mean"]["values"]) == 1
    (any_host.config_folder / "cue.yaml").unlink()
    unsr("uninstall", any_host.folder)
    status = ["git", "status", "--porcelain", "--", "src", ":!*.pyc"]
    assert subprocess.check_output(status, cwd=any_host.folder) == b""


def test_a_signal_and_a_failing_worker_end_a_run_properly(any_host, database):
    job = any_host.start(ENDLESS, "save_model_interval=100")
    job.wait_for(any_host.checkpoints)
    job.process.terminate()
    job.finish(128 + signal.SIGTERM, seconds=20)
    assert "the door is stuck" in any_host.start("env_args.fail_at=30").finish(1).output
    assert [run["status"] for run in database.runs.find().sort("_id")] == ["INTERRUPTED", "FAILED"]
    assert (
        len(
            any_host.run("t_max=100", "runner=parallel", config="qmix").metrics["test_return_mean"][
                "values"
            ]
        )
        >= 1
    )


@needs("smac")
def test_smac_trains(any_host):
    record = any_host.run(
        *SHORT, "env_args.map_name=MMM2", config="unsr_plus", env_config="sc2", env=WITH_GAME
    )
    assert_trained(record)
    assert load_policy(record.checkpoints[-1]).layout.targets.healer_column == 175


@needs("smacv2")
@pytest.mark.parametrize(
    ("variable", "env_config", "settings"),
    [
        ("PYMARL_PATH", "sc2v2", []),
        ("PYMARL3_PATH", "sc2_v2_terran", []),
        ("EPYMARL_PATH", "sc2v2", ["env_args.map_name=terran_5_vs_5"]),
        ("EPYMARL_PATH", "unsr_sc2v2", []),
    ],
)
def test_smacv2_trains(variable, env_config, settings, tmp_path):
    assert_trained(
        installed(variable, tmp_path).run(*SHORT, *settings, env_config=env_config, env=WITH_GAME)
    )


@pytest.mark.parametrize("env_config", ["stag_hunt", "one_step_matrix_game"])
@needs("pygame")
def test_pymarl2s_small_envs_have_layouts(host, env_config):
    assert_trained(host.run(*SHORT, env_config=env_config))


@needs("smaclite")
@pytest.mark.parametrize("env_config", ["smaclite", "unsr_smaclite"])
def test_smaclites_time_limit_is_a_defeat_in_epymarl(env_config, tmp_path):
    settings = [*SHORT, "t_max=10", "env_args.map_name=2s3z", "env_args.time_limit=3"]
    record = installed("EPYMARL_PATH", tmp_path).run(*settings, env_config=env_config)
    assert compat.load(record.checkpoints[-1] / "replay/0.th")["terminated"][:4, 0].tolist() == [
        0,
        0,
        1,
        0,
    ]


@needs("gymnasium")
def test_epymarls_truncation_bootstraps_and_its_individual_rewards_are_refused(tmp_path):
    epymarl = installed("EPYMARL_PATH", tmp_path)
    layout = "\nlayout: {segments: [{name: own, kind: self, width: 1}]}\n"
    (epymarl.config_folder / "idle.yaml").write_text(
        (epymarl.config_folder / "gymma.yaml").read_text() + layout
    )
    settings = [*SHORT, "t_max=10", "env_args.key=idle:Idle-v0", "env_args.time_limit=3"]
    record = epymarl.run(*settings, env_config="idle", env={"PYTHONPATH": str(SUPPORT)})
    assert not compat.load(record.checkpoints[-1] / "replay/0.th")["terminated"].any()
    assert "team reward" in epymarl.start("common_reward=False").finish(1).output


def test_register_serves_a_checkout_without_edits(tmp_path):
    Trainer(fresh_copy("EPYMARL_PATH", tmp_path), host=True)
    (tmp_path / "launch.py").write_text(
        "import runpy, sys, unsr_plugin\n"
        "sys.path.insert(0, 'src')\n"
        "unsr_plugin.register()\n"
        "names = map(unsr_plugin.config_path, ['unsr_plus', 'simple_spread'])\n"
        "sys.argv[1:1] = map('{}={}'.format, ['--config', '--env-config'], names)\n"
        "runpy.run_path('src/main.py', run_name='__main__')\n"
    )
    pytest.importorskip("smaclite"), pytest.importorskip("mpe2")  # stock EPyMARL imports the first
    Job([sys.executable, "launch.py", "with", *SMALL, *SHORT], tmp_path).finish()
    assert_trained(Trainer(tmp_path, host=True).records[0])


@needs("pymarlzooplus")
@pytest.mark.parametrize("runner", [[], EPISODE_RUNNER], ids=["parallel", "episode"])
def test_pymarlzooplus_drives_our_controller_and_learner(runner, tmp_path):
    script = tmp_path / "train.py"  # its results go beside the script
    script.write_text((SUPPORT.parents[1] / "examples/in_pymarlzooplus.py").read_text())
    often = ["test_interval=50", "log_interval=50", "runner_log_interval=50"]
    Job([sys.executable, script, *SMALL, *SHORT, *often, *runner], tmp_path).finish()
    (folder,) = (path.parent for path in tmp_path.rglob("run.json"))
    assert_trained(Record(folder))
    steps = sorted(folder.glob("models/*"), key=lambda path: int(path.name))
    first, last = (
        load_policy(step).controller.agent.head.emb.weight for step in (steps[0], steps[-1])
    )
    assert not torch.equal(first, last)
