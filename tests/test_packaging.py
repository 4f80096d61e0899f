import os
import subprocess
import sys

import pytest

from tests.hosts.test_installer import checkout  # noqa: F401
from tests.support.processes import ROOT, SMALL, Job, Trainer

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("checkout", ["\n"], indirect=True)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_and_installs(source, checkout, tmp_path_factory):  # noqa: F811
    """Of the last commit. The dependencies are this environment's."""
    work, requirement = tmp_path_factory.mktemp("work"), f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(["git", "clone", "-q", ROOT, work / "clone"], check=True)
        Job([sys.executable, "-m", "build", "--outdir", work, work / "clone"], work).finish()
        (requirement,) = work.glob("*.whl")
    Job(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--target",
            work / "site",
            requirement,
        ],
        work,
    ).finish()
    env, unsr = {"PYTHONPATH": str(work / "site")}, [sys.executable, work / "site/bin/unsr"]
    where = "from unsr_plugin.hosts.installer import *; print(config.SHIPPED, patches.FOLDER)"
    paths = Job([sys.executable, "-c", where], work, env).finish().output.split()
    assert os.path.commonpath(paths) == str(work / "site/unsr_plugin")
    assert (work / "site/unsr_plugin/study/episode.html").exists()
    trainer = Trainer(work, host=False)
    Job(
        [*unsr, "train", "--config=unsr_plus", "--env-config=cue.yaml", "with", *SMALL], work, env
    ).finish()
    assert trainer.records[0].run["status"] == "COMPLETED"
    assert "Installed UNSR" in Job([*unsr, "install", checkout], work, env).finish().output
