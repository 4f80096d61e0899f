"""However a run ends, in the built-in loop and in a host alike."""

import os
import resource
import shutil
import signal
import time

import pytest

from tests.support.processes import ENDLESS, running, wait_for
from unsr_plugin import compat, load_policy

OFTEN = "save_model_interval=100"


def started(trainer, *settings, **options):
    job = trainer.start(ENDLESS, OFTEN, *settings, **options)
    job.wait_for(lambda: len(trainer.checkpoints()) >= 2)
    return job


def assert_one_line_error(job, text):
    assert text in job.output.strip().splitlines()[-1]
    assert "Traceback" not in job.output


def test_a_finished_run_is_whole_in_files_and_in_the_database(trainer, database):
    record = trainer.run("seed=0", "save_model=true")
    document = database.runs.find_one()
    assert record.run["status"] == document["status"] == "COMPLETED"
    assert record.config["seed"] == document["config"]["seed"] == 0
    for name in ("loss_td", "grad_norm", "test_battle_won_mean", "return_mean", "epsilon"):
        series = record.metrics[name]
        stored = database.metrics.find_one({"run_id": document["_id"], "name": name})
        assert {type(value) for value in series["values"]} == {float}
        assert series["values"] == record.info[name] == stored["values"] == document["info"][name]
        assert series["steps"] == record.info[f"{name}_T"] == stored["steps"]
    assert int(record.checkpoints[-1].name) > 400
    assert len(record.facts["code_digest"]) == 16
    assert bool(record.facts.get("host_commit")) == trainer.host
    output = (record.folder / "cout.txt").read_text()
    assert "Checkpoints:" in output
    assert "pymongo." not in output
    assert "numba" not in output


@pytest.mark.parametrize(("number", "everyone"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_a_signal_interrupts_with_a_checkpoint_and_leaves_no_process(trainer, number, everyone):
    job = started(trainer)
    workers, before = job.descendants, trainer.checkpoints()[-1]
    for pid in [*workers * everyone, job.process.pid]:  # as a scheduler does, the workers first
        os.kill(pid, number)
    job.finish(128 + number, seconds=20)
    (record,) = trainer.records
    assert record.run["status"] == "INTERRUPTED"
    assert int(record.checkpoints[-1].name) >= max(
        int(before.name), *record.metrics["loss_td"]["steps"]
    )
    assert (record.checkpoints[-1] / "replay").is_dir()
    assert f"Stopping on {number.name}" in (record.folder / "cout.txt").read_text()
    assert len(workers) >= 2
    assert not running(workers)


def test_a_killed_worker_fails_the_run(trainer):
    job = started(trainer, f"env_args.diary={trainer.folder / 'diary'}")
    workers = job.descendants
    os.kill(int((trainer.folder / "diary").read_text().split()[0]), signal.SIGKILL)
    assert_one_line_error(job.finish(1, seconds=20), "It was killed")
    assert trainer.records[0].run["status"] == "FAILED"
    assert not running(workers)


def test_an_exception_in_a_worker_fails_the_run_with_its_cause(trainer):
    job = trainer.start("env_args.fail_at=30").finish(1)
    assert "the door is stuck" in job.output.strip().splitlines()[-1]
    assert "the door is stuck" in trainer.records[0].run["fail_trace"][-1]


def test_a_loss_that_is_not_finite_reaches_no_checkpoint(trainer):
    assert_one_line_error(
        trainer.start(ENDLESS, OFTEN, "env_args.nan_at=200").finish(1), "not finite"
    )
    (record,) = trainer.records
    assert record.run["status"] == "FAILED"
    assert record.checkpoints
    for step in record.checkpoints:
        assert all(tensor.isfinite().all() for tensor in compat.load(step / "agent.th").values())


def test_after_kill_9_every_checkpoint_loads_and_the_run_resumes(trainer):
    job = started(trainer, "save_model_interval=1")
    workers = job.descendants
    job.wait_for(lambda: list(trainer.folder.glob("results/models/*/.*.partial")))  # mid-save
    job.process.kill()
    wait_for(lambda: not running(workers), 10)
    steps = trainer.checkpoints()
    for step in steps:
        load_policy(step)
    killed = trainer.records[0].metrics["return_mean"]["steps"]
    assert killed[-1] + 80 > int(steps[-1].name)  # it has every point up to its last checkpoint
    resumed = trainer.run(f"checkpoint_path={steps[0].parent}", f"t_max={int(steps[-1].name) + 50}")
    assert resumed.facts["continues"]["t_env"] >= int(steps[-2].name)


def test_a_disk_that_fills_up_costs_no_checkpoint_and_no_point(trainer):
    job = started(trainer)
    limits = resource.prlimit(
        job.process.pid, resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY)
    )
    job.wait_for(lambda: "Cannot save" in job.output)
    for step in trainer.checkpoints():
        load_policy(step)
    count = len(trainer.checkpoints())
    resource.prlimit(job.process.pid, resource.RLIMIT_FSIZE, limits)
    job.wait_for(lambda: len(trainer.checkpoints()) > count)
    job.process.terminate()
    job.finish(128 + signal.SIGTERM)
    assert not list(trainer.folder.glob("results/**/*.partial"))


def test_resuming_restores_the_counters_and_the_replay_or_says_that_it_could_not(trainer):
    first = trainer.run("batch_size=32")
    step, again = first.checkpoints[-1], ["batch_size=32", "learner_log_interval=1", "t_max=600"]
    whole = trainer.run(*again, f"checkpoint_path={step.parent}")
    shutil.rmtree(step / "replay")
    partial = trainer.run(*again, f"checkpoint_path={step}")
    one_rollout, refill = 8, 32 * 4
    assert whole.metrics["loss_td"]["steps"][0] == int(step.name) + one_rollout
    assert partial.metrics["loss_td"]["steps"][0] == int(step.name) + refill
    assert [r.facts["continues"]["replay_restored"] for r in (whole, partial)] == [True, False]
    episodes = whole.metrics["episode"]
    assert [4 * count for count in episodes["values"]] == episodes["steps"]
    other = trainer.start(f"checkpoint_path={step}", "env_args.map_name=other").finish(1)
    assert_one_line_error(other, "is for another map")


def test_runs_started_together_share_nothing_and_a_seed_decides_the_weights(trainer, database):
    diaries = [trainer.folder / f"diary{number}" for number in range(3)]
    jobs = [
        trainer.start(f"seed={seed}", f"env_args.diary={diary}")
        for seed, diary in zip((5, 5, 6), diaries)
    ]
    for job in jobs:
        job.finish()
    records = sorted(trainer.records, key=lambda record: record.config["seed"])
    assert sorted(record.folder.name for record in records) == ["1", "2", "3"]
    assert sorted(run["_id"] for run in database.runs.find({"status": "COMPLETED"})) == [1, 2, 3]
    assert len({record.facts["checkpoints"] for record in records}) == 3
    weights = [compat.load(r.checkpoints[-1] / "agent.th")["head.emb.weight"] for r in records]
    assert weights[0].equal(weights[1])
    assert not weights[0].equal(weights[2])
    _, from_own_seed, from_numpy = zip(*map(str.split, diaries[0].read_text().splitlines()))
    assert (
        len(set(from_own_seed)) == len(set(from_numpy)) == len(from_numpy)
    )  # no worker repeats another


@pytest.mark.parametrize(
    ("settings", "env", "message"),
    [
        (["td_lamda=0.3"], {}, "Did you mean 'td_lambda'"),
        (["checkpoint_path=nowhere"], {}, "nowhere does not exist"),
        (["buffer_size=1e10"], {}, "lower buffer_size"),
        (["use_cuda=True"], {"CUDA_VISIBLE_DEVICES": "63"}, "use_cuda=False"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_starts(trainer, settings, env, message):
    began = time.time()
    assert_one_line_error(trainer.start(*settings, env=env).finish(1), message)
    assert not [
        path for path in trainer.folder.glob("results/**/*") if path.stat().st_mtime > began
    ]
