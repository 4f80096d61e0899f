import os
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

from tests.support.mongod import Mongod
from tests.support.processes import Job, Trainer
from unsr_plugin.hosts import installer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

os.environ.pop("UNSR_MONGO_URL", None)  # tests must never write to their user's database


@pytest.fixture(autouse=True)
def _no_job_is_left():
    yield
    while Job.started:
        process = Job.started.pop().process
        if process.poll() is None:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    with Mongod(tmp_path_factory.mktemp("mongod")) as server:
        yield server


@pytest.fixture
def database(mongod, monkeypatch):
    """An empty database, named in the environment of this process and its children."""
    name = f"test_{uuid.uuid4().hex}"
    monkeypatch.setenv("UNSR_MONGO_URL", f"mongodb://{mongod.address}/{name}")
    return mongod.client[name]


def fresh_copy(variable, folder):
    """The committed `src` of the host checkout named in an environment variable."""
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a checkout")
    source = str(Path(os.environ[variable]).resolve())
    for command in (["clone", "-qns", source, "."], ["checkout", "-q", "HEAD", "--", "src"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _compile_smax_once(tmp_path_factory):
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("jax")))


@pytest.fixture
def pymarl2(tmp_path):
    return fresh_copy("PYMARL2_PATH", tmp_path)


@pytest.fixture
def host(pymarl2):
    installer.plan_install(pymarl2).apply()
    return Trainer(pymarl2, host=True)


@pytest.fixture
def standalone(tmp_path):
    return Trainer(tmp_path, host=False)


@pytest.fixture(params=["standalone", "host"])
def trainer(request):
    return request.getfixturevalue(request.param)
