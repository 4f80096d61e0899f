import json
import logging
import os
import shlex
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import bson
import gridfs
import pymongo
import pytest
from sacred import Experiment
from sacred.observers import MongoObserver

from tests.support.mongod import Mongod, free_port, points, points_in_files
from tests.support.processes import ENDLESS, ROOT, Record, unsr, wait_for
from unsr_plugin.errors import UnsrError
from unsr_plugin.tracking import mongo
from unsr_plugin.tracking.recorder import Recorder, observe

PASSWORD = "s3cret-w0rd"


def record_run(folder, work, **options):
    experiment = Experiment("test", save_git_info=False, base_dir=ROOT / "tests/tracking")
    experiment.logger = logging.getLogger("sacred")
    observe(experiment, folder)
    experiment.main(lambda _run: work(Recorder(_run)))
    run = experiment.run(options={"--beat-interval": "0.05", **options})
    return Record(Recorder(run).folder)


def log_points(recorder, steps=range(5)):
    for step in steps:
        recorder.log_stat("loss", step / 7, step)


def test_after_an_outage_the_database_has_every_point_exactly_once(tmp_path, monkeypatch, caplog):
    (tmp_path / "db").mkdir()
    with Mongod(tmp_path / "db") as server:
        monkeypatch.setenv("UNSR_MONGO_URL", f"mongodb://{server.address}")
        database = server.client.sacred

        def work(recorder):
            log_points(recorder, range(10))
            wait_for(lambda: database.metrics.find_one())
            server.stop()
            log_points(recorder, range(10, 50))
            wait_for(lambda: "cannot be reached" in caplog.text)
            server.start()
            log_points(recorder, range(50, 70))

        record = record_run(tmp_path, work)
        assert points(database, 1) == points_in_files(record)
        assert points(database, 1)["loss"][0] == list(range(70))
        assert [run["status"] for run in database.runs.find()] == ["COMPLETED"]


def test_with_the_database_down_a_run_trains_and_prints_the_command_to_upload_it(trainer, database):
    job = trainer.start(
        ENDLESS,
        "save_model_interval=100",
        env={"UNSR_MONGO_URL": f"mongodb://127.0.0.1:{free_port()}"},
    )
    job.wait_for(lambda: "cannot be reached" in job.output and trainer.checkpoints())
    job.process.terminate()
    job.finish(128 + signal.SIGTERM, seconds=30)
    command = shlex.split(job.output.rpartition("run: unsr ")[2].splitlines()[0])
    for _ in range(2):
        unsr(*command)
    assert [run["status"] for run in database.runs.find()] == ["INTERRUPTED"]
    assert points(database, 1) == points_in_files(trainer.records[0])


def test_a_million_points_and_long_output_go_in_and_come_back(tmp_path, database):
    def work(recorder):
        log_points(recorder, range(1_000_000))
        recorder._run.captured_out = "é" * 10_000_000 + "the end"

    record = record_run(tmp_path, work, **{"--beat-interval": "600"})
    document = database.runs.find_one()
    assert document["status"] == "COMPLETED"
    assert document["captured_out"].endswith("the end")
    expected = (list(range(1_000_000)), [step / 7 for step in range(1_000_000)])
    assert points(database, 1)["loss"] == points_in_files(record)["loss"] == expected


def test_ids_stay_integers_beside_stock_runs_and_concurrent_uploads(
    tmp_path, mongod, database, monkeypatch
):
    def stock_run():
        experiment = Experiment("stock", save_git_info=False)
        experiment.observers.append(MongoObserver(client=mongod.client, db_name=database.name))
        experiment.main(lambda: None)
        return experiment.run(options={"--capture": "no"})._id

    uploader = mongo.database_from_environment()
    monkeypatch.delenv("UNSR_MONGO_URL")
    folders = [record_run(tmp_path / str(number), log_points).folder for number in range(4)]
    assert stock_run() == 1
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(uploader.upload, folders * 2))
    assert ids[:4] == ids[4:]
    assert sorted(ids[:4]) == [2, 3, 4, 5]
    assert stock_run() == 6
    assert database.metrics.count_documents({}) == 4


def test_the_copy_has_sacreds_schema_and_an_old_copy_cannot_undo_it(tmp_path, database):
    def work(recorder):
        log_points(recorder)
        wait_for(
            lambda: (
                Record(recorder.folder).run["heartbeat"]
                and (recorder.folder / "metrics.json").exists()
            )
        )
        shutil.copytree(recorder.folder, tmp_path / "early", ignore=shutil.ignore_patterns(".*"))
        log_points(recorder, range(5, 9))

    record_run(tmp_path / "runs", work)
    database.runs.update_one({}, {"$set": {"omniboard": {"notes": "mine"}}})
    mongo.database_from_environment().upload(tmp_path / "early")
    run = database.runs.find_one()
    assert (run["status"], run["omniboard"]) == ("COMPLETED", {"notes": "mine"})
    assert run["start_time"] <= run["stop_time"]
    (link,) = run["info"]["metrics"]
    assert database.metrics.find_one({"_id": bson.ObjectId(link["id"])})["steps"] == list(range(9))
    assert (
        b"def record_run"
        in gridfs.GridFS(database).get(dict(run["experiment"]["sources"])["test_mongo.py"]).read()
    )


def test_no_secret_is_stored_or_shown(trainer, tmp_path_factory):
    if trainer.host:
        remote = f"https://me:{PASSWORD}@example.invalid/fork.git"
        subprocess.run(
            ["git", "remote", "set-url", "origin", remote], cwd=trainer.folder, check=True
        )
    with Mongod(tmp_path_factory.mktemp("auth"), auth=True) as server:
        server.client.admin.command("createUser", "labuser", pwd=PASSWORD, roles=["root"])
        url = f"mongodb://labuser:{PASSWORD}@{server.address}/lab?authSource=admin"
        right = trainer.start("t_max=100", env={"UNSR_MONGO_URL": url}).finish()
        wrong = trainer.start("t_max=100", env={"UNSR_MONGO_URL": url.replace("@", "x@")}).finish()
        with pymongo.MongoClient(url) as client:
            stored = [*client.lab.runs.find(), *client.lab.fs.chunks.find()]
    assert stored[0]["status"] == "COMPLETED"
    assert f"{server.address}/lab" in right.output
    assert "refused the user name or password" in wrong.output.partition("Checkpoints:")[0]
    written = [path.read_bytes() for path in trainer.folder.glob("results/**/*") if path.is_file()]
    for text in map(str, [right.output, wrong.output, stored, *written]):
        assert not any(secret in text for secret in (PASSWORD, "labuser", "authSource"))


@pytest.mark.parametrize(
    "password", ["s3cret/word", "123/s3cret", "s3cret@x", "1?s3cret", "s3cret%"]
)
def test_a_malformed_url_is_not_quoted(password):
    with pytest.raises(UnsrError, match="percent-encoded") as raised:
        mongo.Database(f"mongodb://me:{password}@127.0.0.1/db")
    assert "s3cret" not in str(raised.value)


def test_a_server_too_old_for_the_driver_is_reported_as_that(tmp_path):
    if not os.environ.get("OLD_MONGOD") or pymongo.common.MIN_SUPPORTED_WIRE_VERSION <= 8:
        pytest.skip("needs MongoDB 4.2's mongod in OLD_MONGOD, and a pymongo that has dropped it")
    server = Mongod(tmp_path, program=os.environ["OLD_MONGOD"])
    with server, pytest.raises(UnsrError, match="too old for pymongo"):
        mongo.Database(f"mongodb://{server.address}").check()


def test_sacreds_own_option_works_beside_a_run_that_did_not_use_it(host, mongod):
    host.run("t_max=100")
    record = host.run("t_max=100", flags=["-m", f"{mongod.address}:stock_option"])
    run = mongod.client.stock_option.runs.find_one()
    assert (record.folder.name, run["_id"], run["status"]) == ("2", 1, "COMPLETED")
    assert points(mongod.client.stock_option, 1) == points_in_files(record)


def test_a_format_1_record_uploads_whole(database):
    folder = ROOT / "tests/data/format1/sacred"
    unsr("upload", folder)
    assert points(database, 1) == points_in_files(Record(folder / "1"))
    assert database.runs.find_one()["config"] == json.loads((folder / "1/config.json").read_text())
