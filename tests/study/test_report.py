import csv
import itertools
import json
import statistics

import numpy as np
import pytest

from tests.support.processes import unsr
from unsr_plugin.errors import UnsrError
from unsr_plugin.study import curves, grouping, records
from unsr_plugin.study import statistics as ours
from unsr_plugin.study.tables import Table
from unsr_plugin.tracking import mongo

WINS = "test_battle_won_mean"


class Lab:
    def __init__(self, folder):
        self.folder, self.count = folder, itertools.count(1)

    def add(
        self,
        values,
        name="a",
        map_name="3m",
        seed=1,
        status="COMPLETED",
        stock=False,
        start=0,
        facts=(),
        **config,
    ):
        number, steps = next(self.count), [start + 100 * i for i in range(len(values))]
        config = {
            "name": name,
            "env": "sc2",
            "env_args": {"map_name": map_name},
            "seed": seed,
            "t_max": 300,
            "test_interval": 100,
            **config,
        }
        meta = {} if stock else {"unsr": {"id": str(number), "code_digest": "c1", **dict(facts)}}
        times = {
            "start_time": f"2020-01-01T00:00:00.{number:06}",
            "heartbeat": f"2020-01-01T01:00:00.{number:06}",
        }
        files = {
            "config": config,
            "run": {
                "status": status,
                "experiment": {"sources": []},
                "host": {},
                "meta": meta,
                **times,
            },
        }
        if stock:
            wrapped = [
                {"py/object": "numpy.float64", "dtype": "float64", "value": v} for v in values
            ]
            files.update(info={WINS: wrapped, f"{WINS}_T": steps}, metrics={})
        else:
            stamps = [times["start_time"]] * len(steps)
            files["metrics"] = {WINS: {"steps": steps, "values": values, "timestamps": stamps}}
        run = self.folder / "sacred" / str(number)
        run.mkdir(parents=True)
        for file, content in files.items():
            (run / f"{file}.json").write_text(json.dumps(content))
        return run

    def collect(self):
        return grouping.collect(
            [records.from_folder(run, WINS) for run in mongo.run_folders([self.folder])], WINS
        )

    def table(self, name):
        with open(self.folder / f"out/{name}.csv", newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def test_the_numbers_equal_a_calculation_by_other_means(lab):
    finals = {
        ("a", "3m"): [0.9, 0.6, 0.3],
        ("a", "8m"): [0.2, 0.4, 0.7],
        ("b", "3m"): [0.6, 0.1, 0.2],
        ("b", "8m"): [0.1, 0.1, 0.3],
    }
    for (name, map_name), scores in finals.items():
        for seed, score in enumerate(scores):
            lab.add(
                [0, score, score, score],
                name,
                map_name,
                seed,
                **{"stock": True, "status": "RUNNING"} if name == "b" else {},
            )
    lab.add([0, 0, 1, 1], "alone")
    unsr("report", lab.folder / "sacred", "--out", lab.folder / "out")

    first, alone = lab.table("results")[:2]
    half = 4.302653 * statistics.stdev([0.9, 0.6, 0.3]) / 3**0.5  # Student's t, from a table
    assert [
        float(first[k]) for k in ("final mean", "95% low", "steps to 0.5", "hours")
    ] == pytest.approx([0.6, 0.6 - half, 100, 1])
    assert (alone["seeds"], alone["95% low"], float(alone["final mean"])) == (
        "1",
        "",
        pytest.approx(2 / 3),
    )
    assert lab.table("results")[-1]["steps to 0.5"] == "not reached"
    aggregate = {row["config"]: float(row["interquartile mean"]) for row in lab.table("aggregate")}
    assert aggregate == pytest.approx(
        {"a": (0.3 + 0.4 + 0.6 + 0.7) / 4, "b": (0.1 + 0.1 + 0.2 + 0.3) / 4}
    )
    (versus,) = (
        row for row in lab.table("comparisons") if (row["config"], row["beats"]) == ("a", "b")
    )
    assert float(versus["probability"]) == pytest.approx((7.5 / 9 + 8 / 9) / 2)
    run = json.loads((lab.folder / "out/marl_eval.json").read_text())["sc2"]["8m"]["a"]["seed_2"]
    assert run["step_2"] == {"step_count": 100, "win_rate": [0.7]}
    assert "leaves out alone" in (lab.folder / "out/report.md").read_text()
    for stem in ("curves/3m", "curves/8m", "aggregate"):
        assert (lab.folder / f"out/{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert (lab.folder / f"out/{stem}.pdf").read_bytes().startswith(b"%PDF")


def test_bootstrap_intervals_equal_those_of_a_plain_loop():
    rng = np.random.default_rng(1)
    first, second = rng.random((2, 3, 8)) + np.array([0, 5, 10])[:, None]  # three unlike maps
    means, chances = [], []
    for _ in range(3000):
        a, b = ([rng.choice(scores, 8) for scores in config] for config in (first, second))
        means.append(np.sort(np.ravel(a))[6:-6].mean())
        chances.append(np.mean([(x > y) for xs, ys in zip(a, b) for x in xs for y in ys]))
    assert ours.interquartile_mean(first)[1:] == pytest.approx(
        np.quantile(means, [0.025, 0.975]), abs=0.02
    )
    assert ours.chance_of_beating(list(zip(first, second)))[1:] == pytest.approx(
        np.quantile(chances, [0.025, 0.975]), abs=0.03
    )


def test_namesakes_that_differ_are_kept_apart_and_labelled(lab):
    lab.add([1], lr=0.1, local_results_path="here")
    lab.add([1], lr=0.1, local_results_path="there", seed=2)
    lab.add([1], lr=0.2, seed=3)
    lab.add([1], "b", facts={"game_build": "v1"})
    lab.add([1], "b", facts={"game_build": "v2", "code_digest": "c2"})
    lab.add([1], "c", init_from="")
    lab.add([1], "c", init_from="policy")
    assert {label: len(runs) for label, runs in lab.collect().tasks["sc2", "3m"].items()} == {
        "a (lr=0.1)": 2,
        "a (lr=0.2)": 1,
        "b (code=c1, env version=v1)": 1,
        "b (code=c2, env version=v2)": 1,
        'c (init_from="")': 1,
        "c (init_from=policy)": 1,
    }


def test_a_resumed_run_is_one_curve_and_what_is_left_out_is_listed(lab):
    def continuing(run, t_env, replay):
        facts = {"continues": {"id": run.name, "t_env": t_env, "replay_restored": replay}}
        return {"facts": facts, "checkpoint_path": "x", "start": t_env + 100}

    killed = lab.add([0.1, 0.2, 0.99], status="RUNNING")  # its last point came after its checkpoint
    stopped = lab.add([0.3], status="INTERRUPTED", **continuing(killed, 100, False))
    lab.add([0.4], **continuing(stopped, 200, True))
    expected = {
        lab.add([1, 1, 1, 1]): "repeats the seed",
        lab.add([1], seed=2, status="FAILED"): "failed",
        lab.add([1, 1, 1, 1], seed=3, status="RUNNING"): "unfinished",
        lab.add([1], seed=4, status="RUNNING", stock=True): "unfinished",
        lab.add([1], seed=5, **continuing(lab.folder, 100, True)): "record is not here",
        lab.add([], seed=6): f"no {WINS}",
        lab.add([1], seed=7, evaluate=True): "evaluation",
        (cut := lab.add([1], seed=8, stock=True)): "unreadable",
    }
    (cut / "info.json").write_text('{"test_battle_won_mean": [0.')
    found = lab.collect()
    ((run,),) = found.tasks["sc2", "3m"].values()
    assert (run.values.tolist(), run.lost_replay, run.seconds) == (
        [0.1, 0.2, 0.3, 0.4],
        True,
        3 * 3600,
    )
    reasons = dict(found.left_out)
    assert len(reasons) == len(expected)
    assert all(text in reasons[str(folder)] for folder, text in expected.items())


def test_the_database_gives_the_same_report_and_a_copy_counts_once(lab, database):
    lab.add([0.2, 0.4])
    lab.add([0, 0.5, 0.5, 0.8], "b", stock=True, status="RUNNING")
    unsr("upload", lab.folder)
    tables = []
    for sources in ([lab.folder / "sacred"], ["--mongo"], [lab.folder / "sacred", "--mongo"]):
        unsr("report", *sources, "--out", lab.folder / "out")
        tables.append(lab.table("results"))
    assert tables[0] == tables[1] == tables[2]
    assert len(tables[0]) == 2


def test_the_saved_curves_give_the_same_report_and_a_copy_counts_once(lab):
    stopped = lab.add([0.1, 0.2], status="INTERRUPTED", lr=0.1)
    continues = {"id": stopped.name, "t_env": 100, "replay_restored": False}
    lab.add([0.3, 1 / 3], facts={"continues": continues}, checkpoint_path="x", start=200, lr=0.1)
    lab.add([0.2, 0.4], seed=2, lr=0.2, facts={"game_build": "v2"})
    lab.add([0, 0.5, 0.5, 0.8], "=b", "8m", stock=True, status="RUNNING")
    runs, saved = lab.folder / "sacred", lab.folder / "saved.csv"
    unsr("report", runs, "--out", lab.folder / "out")
    first = lab.table("results"), lab.table("curves")
    assert [row["lost replay"] for row in first[0]] == ["1", "0", "0"]
    (lab.folder / "out/curves.csv").rename(saved)
    for sources in ([saved], [saved, runs]):
        unsr("report", *sources, "--out", lab.folder / "out")
        assert (lab.table("results"), lab.table("curves")) == first

    assert {record.fault for record in curves.read(saved, "return_mean")} == {f"it holds {WINS}"}
    with pytest.raises(UnsrError, match="line 2: this is not as unsr report wrote it"):
        curves.read(lab.folder / "out/results.csv", WINS)


def test_saved_curves_are_redrawn_in_the_metric_that_they_hold(lab):
    lab.add([0.25, 0.75])
    saved = lab.folder / "saved.csv"
    unsr("report", lab.folder / "sacred", "--out", lab.folder / "out")
    saved.write_text((lab.folder / "out/curves.csv").read_text().replace(WINS, "test_return_mean"))
    unsr("report", saved, "--out", lab.folder / "out")
    assert [row["metric"] for row in lab.table("curves")] == ["test_return_mean"]


def test_names_stay_text(lab):
    name = r"=1+1 <b>|$\frac{_%&~ [x](y)"
    lab.add([1], name, "../up")
    unsr("report", lab.folder / "sacred", "--out", lab.folder / "out")
    assert lab.table("results")[0]["config"] == f"'{name}"
    assert (lab.folder / "out/curves/_up.png").exists()
    table = Table(["name"], [[name]])
    assert r"| =1+1 \<b\>\|\$\\frac{\_%\&\~ \[x\](y) |" in table.markdown()
    assert (
        r"\textless{}b\textgreater{}\textbar{}"
        r"\$\textbackslash{}frac\{\_\%\&\textasciitilde{} {[}x{]}" in table.latex()
    )
