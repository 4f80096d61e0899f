"""data/layouts.jsonl has the sizes that the real env classes gave, checked against their units."""

import json
import os
import sys

import pytest

from tests.support.processes import ROOT, SUPPORT, WITH_GAME, Job, needs, unsr
from unsr_plugin import resolving
from unsr_plugin.envs import probe
from unsr_plugin.envs.declared import declared_layout
from unsr_plugin.errors import UnsrError

FAMILIES = [
    pytest.param("sc2", marks=needs("smac")),
    pytest.param("sc2v2", marks=needs("smacv2")),
    pytest.param("smaclite", marks=needs("smaclite")),
]
INFO = {"obs_shape": 10, "state_shape": 3, "n_agents": 2, "n_actions": 4}
OWN, THINGS = (
    {"name": "own", "kind": "self", "width": 4},
    {"name": "things", "kind": "other", "count": 3, "width": 2},
)


def check(*arguments):
    """In a process of its own, since SMAC and SMACv2 cannot share one."""
    game = [WITH_GAME["PYTHONPATH"]] * arguments[1].startswith("sc2")
    env = {"PYTHONPATH": os.pathsep.join([str(ROOT), *game])}
    job = Job([sys.executable, SUPPORT / "env_checks.py", *arguments], ROOT, env).finish()
    return int(job.output.split()[-1])


@pytest.mark.parametrize("family", FAMILIES)
def test_layouts_equal_the_recorded_ones_on_every_map_and_flag(family):
    assert check("layouts", family) >= 12


@pytest.mark.parametrize(
    ("family", "map_name"),
    [
        pytest.param("sc2", "MMM2", marks=needs("smac")),
        pytest.param("sc2v2", "terran_10_vs_11", marks=needs("smacv2")),
        pytest.param("smaclite", "MMM", marks=needs("smaclite")),
        pytest.param("smax", "smacv2_5_units", marks=needs("jaxmarl")),
    ],
)
def test_live_entities_lose_nothing_and_actions_hit_their_targets(family, map_name):
    assert check("targets", family, map_name) > 20


@needs("smacv2")
def test_smacv2s_teams_follow_the_seed_and_it_is_asked_once_a_step():
    assert check("teams", "sc2v2") == 1


@needs("smac")
def test_the_command_prints_json():
    found = json.loads(
        unsr("layout", "--env-config=sc2", "--json", "with", "env_args.map_name=corridor")
    )
    assert found["obs_size"] == 156
    assert found["segments"][1] == {"name": "enemies", "offset": 4, "count": 24, "width": 5}


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (
            {"segments": [OWN]},
            "does not add up: own 1x4 makes 4 values, but the observation has 10",
        ),
        ({"segments": [OWN, {**THINGS, "kind": "enemy"}]}, r"layout\.segments\.1\.kind"),
        ({"segments": [OWN, THINGS], "life_signs": ["onw"]}, "Did you mean 'own'"),
        (
            {"segments": [OWN, THINGS], "targets": {"first_action": 2, "segment": "things"}},
            "2 actions",
        ),
    ],
)
def test_a_declared_layout_that_is_wrong_is_named(declaration, message):
    with pytest.raises(UnsrError, match=message):
        declared_layout(declaration, INFO)


def test_an_env_without_a_layout_is_told_the_lines_to_add(tmp_path):
    (tmp_path / "bare.py").write_text(f"class Bare:\n    def get_env_info(self): return {INFO}\n")
    file = tmp_path / "bare.yaml"
    file.write_text(f"env: {tmp_path}/bare.py:Bare\n")
    config = resolving.resolve("unsr", str(file), {})
    with pytest.raises(UnsrError, match="add up to 10") as raised:
        probe.find_layout(probe.build_env(config), config)
    lines = str(raised.value).partition("\n")[2].replace("count: N", "count: 2").replace("W", "2")
    file.write_text(file.read_text() + lines)
    assert "things    [6:10]" in unsr("layout", f"--env-config={file}")
