import os
import subprocess
import sys

import psutil
import pytest

from unsr_plugin.running.resources import memory_limit


@pytest.mark.parametrize(
    ("entry", "folder", "name", "unlimited"),
    [
        ("0::/job/step", "job", "memory.max", "max"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", str(2**62)),
    ],
)
def test_a_parent_cgroups_limit_counts(entry, folder, name, unlimited, tmp_path):
    (tmp_path / "own").write_text(f"3:cpu:/elsewhere\n{entry}\n")
    (tmp_path / folder / "step").mkdir(parents=True)
    (tmp_path / folder / "step" / name).write_text(f"{unlimited}\n")
    assert memory_limit(tmp_path, tmp_path / "own") == psutil.virtual_memory().total
    (tmp_path / folder / name).write_text("1000000\n")
    assert memory_limit(tmp_path, tmp_path / "own") == 1_000_000


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Linux only")
def test_a_job_with_one_core_runs_one_thread():
    code = (
        "import os, torch; torch.set_num_threads(8);"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from unsr_plugin.threads import take_from_torch;"
        "print(take_from_torch(), torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1 1\n"
