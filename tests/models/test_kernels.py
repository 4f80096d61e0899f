import os
import platform
import shutil
import subprocess
import sys

import pytest
import torch

import unsr_plugin
from tests.support import builders
from tests.support.processes import ROOT
from unsr_plugin.errors import UnsrError

X86 = platform.machine() == "x86_64"


@pytest.mark.parametrize(
    ("cpu", "features"),
    [
        pytest.param("haswell", "+avx2,+fma", marks=pytest.mark.skipif(not X86, reason="x86 only")),
        ("generic", ""),
    ],
)
@pytest.mark.extended
def test_kernels_are_right_on_other_cpus(cpu, features):
    env = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    code = (
        "import sys, pytest; from unsr_plugin.models.kernels.simd import LANES; assert LANES == 8;"
        "sys.exit(pytest.main(['-qx', 'tests/models/test_against_equations.py', '-k', 'widths']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_kernels_are_cached_where_the_package_cannot_be_written(tmp_path):
    package = tmp_path / "unsr_plugin"
    shutil.copytree(unsr_plugin.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "models/kernels/__pycache__").touch()  # stops root too, as permissions would not
    code = (
        "import numpy as np; from unsr_plugin.models.kernels.packing import sum_rows as kernel;"
        "x = np.ones((2, 3), 'f'); kernel(x, x[0], x, np.arange(2));"
        "print(len(kernel.stats.cache_hits))"
    )
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    env.pop("NUMBA_CACHE_DIR", None)
    hits = [
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env) for _ in "12"
    ]
    assert hits == [b"0\n", b"1\n"]


def test_sharp_attention_stays_accurate():
    outputs = []
    for backend in ("auto", "dense"):
        agent = builders.learner(attention_backend=backend, blocks=1).agent
        agent.encoder.blocks[0].qkv.weight.data[:64] *= 30
        outputs.append(builders.unroll(agent, builders.batch(lengths=(1, 1)))[0].q)
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)


def test_a_block_without_kernels_is_refused_and_not_miscomputed():
    agent = builders.learner().agent
    agent.encoder.blocks[0].mlp[1] = torch.nn.GELU()
    with pytest.raises(UnsrError, match=r"GELU.*attention_backend=dense"):
        builders.unroll(agent, builders.batch())
