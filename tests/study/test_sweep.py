import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import yaml

from tests.support.processes import ROOT, SUPPORT, UNSR, Job, needs, running, unsr, wait_for
from unsr_plugin import compat
from unsr_plugin import config as configs
from unsr_plugin.errors import UnsrError
from unsr_plugin.resolving import resolve
from unsr_plugin.study import job
from unsr_plugin.study.local import shares
from unsr_plugin.study.planning import Planner
from unsr_plugin.study.spec import read_study

SMALL = {"batch_size": 8, "buffer_size": 40, "batch_size_run": 2, "use_cuda": False, "t_max": 100}


def write_study(trainer, shared=(), **fields):
    env_config = "cue" if trainer.host else "cue.yaml"
    study = {"configs": ["unsr"], "env_config": env_config, "maps": ["a"], "seeds": [1], **fields}
    path = trainer.folder / "study.yaml"
    path.write_text(yaml.safe_dump({**study, "with": {**SMALL, **dict(shared)}}))
    return path


def sweep(trainer, *options):
    return Job([*UNSR, "sweep", "study.yaml", *options], trainer.folder)


def planned(path):
    return Planner(read_study(path), path.parent, None).jobs()


def test_a_study_is_the_product_of_its_lists_with_its_overrides(standalone):
    path = write_study(
        standalone,
        {"token_dim": 16, "env_args": {"fail_at": 7}},
        configs=["unsr", "rnn_qmix"],
        maps=["a", "b"],
        seeds=[1, 2, 2],
        vary={"lr": [1e-3, "1e-4"]},
        for_map={"b": {"gamma": 0.5, "td_lambda": 0.1}},
        for_config={"rnn_qmix": {"gamma": 0.7}},
    )
    found = [job.config for job in planned(path)]
    assert len(found) == 2 * 2 * 2 * 2
    assert {(c["lr"], c["env_args"]["fail_at"]) for c in found} == {(1e-3, 7), (1e-4, 7)}
    assert {
        (c["name"], c["env_args"]["map_name"], c["gamma"], c["td_lambda"], c["token_dim"])
        for c in found
    } == {
        ("unsr", "a", 0.99, 0.6, 16),
        ("unsr", "b", 0.5, 0.1, 16),
        ("rnn_qmix", "a", 0.7, 0.6, 32),
        ("rnn_qmix", "b", 0.7, 0.1, 32),
    }


def test_a_record_from_before_a_setting_existed_still_counts_as_done(standalone):
    stored = ROOT / "tests/data/format1/sacred/1"
    shutil.copytree(stored, standalone.folder / "sacred/cue/unsr/1")
    config = json.loads((stored / "config.json").read_text())
    config["local_results_path"] = standalone.folder
    states = []
    for averaged in (False, True):
        today = {**config, "average_weights": averaged, "advantage_learning": 0.0}
        states.append(job.Job("", [], today, "", 0, standalone.folder).standing().state)
    assert states == [job.State.COMPLETE, job.State.NEW]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"seed": [1]}, "Did you mean 'seeds'"),
        ({"seeds": 3}, "at seeds: .*list"),
        ({"shared": {"td_lamda": 0.1}}, "Did you mean 'td_lambda'"),
        ({"vary": {"gamma": [0.9, 9.9]}}, "unsr a gamma=9.9 seed=1: gamma=9.9"),
        ({"for_map": {"aa": {}}}, "Did you mean 'a'"),
        ({"for_config": {"unsr": {"mixer": "qmx"}}}, "Did you mean 'qmix'"),
        ({"shared": {"seed": 1}}, "sets seed itself"),
        ({"slurm": {"minute": 5}}, "Did you mean 'minutes'"),
    ],
)
def test_every_run_is_checked_before_the_first_starts(standalone, fields, message):
    with pytest.raises(UnsrError, match=message):
        planned(write_study(standalone, **fields))


def test_workers_share_out_the_cores_and_the_gpus():
    found = [tuple(share.values()) for share in shares(3, 8, ["4", "7"])]
    assert found == [("3", "4"), ("3", "7"), ("2", "4")]
    assert shares(3, 2, []) == [{"OMP_NUM_THREADS": "1"}] * 3


@pytest.mark.extended
def test_one_failure_stops_no_other_and_a_repeat_runs_only_what_is_left(standalone):
    own = shutil.copy(ROOT / "examples/own_parts.py", standalone.folder)
    mixer = {"mixer": "own_parts.py:WeightedSum", "mixer_args": {"width": 4}}
    write_study(standalone, mixer, maps=["a", "b"], for_map={"a": {"env_args.fail_at": 5}})
    failure = sweep(standalone, "--workers=2").finish(1).output.splitlines()[-1]
    with open(failure.partition("unsr a seed=1: see ")[2]) as log:
        assert "the door is stuck" in log.read()
    assert [
        line.split()[0]
        for line in unsr("sweep", "study.yaml", "--dry-run", cwd=standalone.folder).splitlines()
    ] == ["failed", "complete"]

    write_study(standalone, mixer, maps=["a", "b"])
    sweep(standalone).finish()
    assert [r.config["env_args"]["map_name"] for r in standalone.records].count("b") == 1
    assert len(standalone.records) == 3

    write_study(standalone, mixer, maps=["b"])
    with open(own, "a") as file:
        file.write("CHANGED = True\n")
    assert "--on-code-change" in sweep(standalone).finish(1).output
    sweep(standalone, "--on-code-change=keep").finish()
    assert len(standalone.records) == 3
    sweep(standalone, "--on-code-change=rerun").finish()
    assert len(standalone.records) == 4


@pytest.mark.extended
def test_a_study_that_is_stopped_and_killed_is_finished_by_repeating_the_command(standalone):
    write_study(
        standalone,
        {"t_max": 1200, "save_model_interval": 100, "env_args.pause": 0.003},
        seeds=[1, 2],
    )
    job = sweep(standalone, "--workers=2")
    job.wait_for(lambda: len({step.parent for step in standalone.checkpoints()}) == 2)
    processes = job.descendants
    os.killpg(job.process.pid, signal.SIGINT)  # as Ctrl-C does
    job.finish(128 + signal.SIGINT, seconds=30)
    assert not running(processes)
    assert [record.run["status"] for record in standalone.records] == ["INTERRUPTED"] * 2

    job = sweep(standalone, "--workers=2")
    job.wait_for(lambda: len({step.parent for step in standalone.checkpoints()}) == 4)
    os.killpg(job.process.pid, signal.SIGKILL)
    sweep(standalone, "--workers=2").finish()

    unbroken = standalone.run("t_max=1200", "seed=1", "env_args.map_name=elsewhere")
    (finished,) = (
        r
        for r in standalone.records[:-1]
        if r.run["status"] == "COMPLETED" and r.config["seed"] == 1
    )
    a, b = (compat.load(r.checkpoints[-1] / "agent.th") for r in (finished, unbroken))
    assert all(a[key].equal(b[key]) for key in a)
    unsr("report", "results/sacred/a", "--out=report", cwd=standalone.folder)
    curve = json.loads((standalone.folder / "report/marl_eval.json").read_text()).popitem()[1]["a"][
        "unsr"
    ]["seed_1"]
    assert len(curve) - 1 == len(unbroken.metrics["test_battle_won_mean"]["values"])


def test_a_study_runs_the_hosts_algorithms_beside_ours(host):
    write_study(host, {"minibatches": 1}, configs=["unsr", "qmix"])
    assert (
        "minibatches does not apply to qmix"
        in sweep(host, "--host=.", "--workers=2").finish().output
    )
    assert "2 complete" in sweep(host, "--host=.").finish().output
    assert sorted(record.config["learner"] for record in host.records) == [
        "nq_learner",
        "unsr_learner",
    ]


@needs("smac")
@pytest.mark.extended
def test_the_shipped_studies_are_valid_and_fair(host):
    code = (
        "import json, pathlib, sys; from unsr_plugin.study.sweep import Sweep;"
        "print(json.dumps([j.config for j in Sweep(*map(pathlib.Path, sys.argv[1:]), None).jobs]))"
    )
    for name, count in (("main", 360), ("ablation_agent", 60), ("ablation_mixer", 60)):
        job = Job([sys.executable, "-c", code, ROOT / f"studies/{name}.yaml", "."], host.folder)
        found = json.loads(job.finish().output.splitlines()[-1])
        schedule = ("t_max", "batch_size_run", "batch_size", "buffer_size", "epsilon_anneal_time")
        schedules = {
            (c["env_args"]["map_name"], c.get("minibatches", 1), *(c[k] for k in schedule))
            for c in found
        }
        assert len(found) == count
        assert len(schedules) == len({c["env_args"]["map_name"] for c in found})


def test_the_smax_studies_share_one_schedule_and_leave_unsr_plus_as_shipped():
    schedules = set()
    for name in ("main", "ablations", "hard", "held_out", "transfer"):
        for entry in read_study(ROOT / f"studies/smax_{name}.yaml").entries():
            config = resolve(entry.config, "smax", entry.updates)
            keys = ("epsilon_anneal_time", "minibatches", "target_update_interval", "lr")
            schedules.add(tuple(config[key] for key in keys))
            shipped = configs.algorithm(entry.config)
            changed = {key for key in shipped if config[key] != shipped[key]}
            if name == "transfer":
                changed.discard("init_from")
            if entry.config == "unsr_plus":
                assert changed == {"epsilon_anneal_time"}
            else:
                assert config["td_lambda"] == (0 if entry.config == "unsr_paper" else 0.8)
    assert len(schedules) == 1


@pytest.fixture
def slurm(tmp_path_factory):
    """The prefix of a command that is to run in a one-node cluster with a network of its own."""
    if not shutil.which("slurmctld") or os.geteuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs slurm-wlm, munge and root")
    folder = tmp_path_factory.mktemp("slurm")
    cluster = subprocess.Popen(
        ["unshare", "--net", "--uts", "--mount", "bash", SUPPORT / "slurm.sh", folder]
    )
    wait_for(lambda: cluster.poll() is not None or (folder / "ready").exists())
    assert cluster.poll() is None
    yield [
        "nsenter",
        f"--target={cluster.pid}",
        "--net",
        "--uts",
        "--mount",
        "--wd=.",
        "env",
        f"SLURM_CONF={folder}/slurm.conf",
    ]
    cluster.terminate()
    cluster.wait()


@pytest.mark.extended
def test_on_slurm_a_requeued_job_and_one_out_of_time_resume(trainer, slurm):
    needs = {
        "minutes": 10,
        "cpus": 1,
        "setup": ["export FROM_SETUP=yes"],
        "for_map": {"slow": {"minutes": 1}},
    }
    settings = {"t_max": 1000, "save_model_interval": 100, "env_args.pause": 0.02}
    write_study(
        trainer,
        settings,
        maps=["quick", "slow"],
        for_map={"slow": {"env_args.pause": 0.1}},
        slurm=needs,
    )
    job = Job(
        [*slurm, *UNSR, "sweep", "study.yaml", "--slurm=test", *["--host=."] * trainer.host],
        trainer.folder,
    )

    def of_map(name):
        return [record for record in trainer.records if record.folder.parts[-3] == name]

    job.wait_for(lambda: any("checkpoints" in r.facts and r.checkpoints for r in of_map("quick")))
    queue = subprocess.check_output([*slurm, "squeue", "-h", "-o", "%l %i %m"], text=True)
    jobs = {line.split()[0]: line.split()[1:] for line in queue.splitlines()}
    assert jobs["10:00"][1] == "5G"
    subprocess.run([*slurm, "scontrol", "requeue", jobs["10:00"][0]], check=True)
    job.finish(seconds=600)
    for name in ("quick", "slow"):
        *earlier, last = of_map(name)
        assert {record.run["status"] for record in earlier} == {"INTERRUPTED"}
        assert last.run["status"] == "COMPLETED"
        assert last.facts["continues"]["id"] == earlier[-1].facts["id"]
        assert last.facts["continues"]["replay_restored"]
    assert "FROM_SETUP" in next(trainer.folder.glob("results/slurm/*.sh")).read_text()
