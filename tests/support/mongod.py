"""A real MongoDB server on loopback."""

import os
import shutil
import socket
import subprocess

import pymongo
import pytest

from tests.support.processes import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Mongod:
    def __init__(self, folder, auth=False, program="mongod"):
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("mongod is not on the PATH")
        self.folder, self.port, self.auth = folder, free_port(), auth
        self.program = program
        self.address = f"127.0.0.1:{self.port}"
        self.client = pymongo.MongoClient(self.address, serverSelectionTimeoutMS=30_000)
        self.start()

    def start(self):
        command = [self.program, "--dbpath", str(self.folder), "--port", str(self.port)]
        command += ["--bind_ip", "127.0.0.1", "--nounixsocket", *["--auth"] * self.auth]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(self._listens)

    def _listens(self):
        assert self.process.poll() is None, "mongod has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()


def points(database, run_id):
    """{name: (steps, values)}, joined across documents."""
    joined = {}
    for part in sorted(database.metrics.find({"run_id": run_id}), key=lambda d: d["steps"][0]):
        steps, values = joined.setdefault(part["name"], ([], []))
        steps += part["steps"]
        values += part["values"]
    return joined


def points_in_files(record):
    return {name: (series["steps"], series["values"]) for name, series in record.metrics.items()}
