import re
import subprocess
import sys

import pytest

from tests.support.processes import ROOT
from unsr_plugin import config as configs
from unsr_plugin.errors import UnsrError
from unsr_plugin.resolving import KEYS, resolve


def typed(*words, config="unsr"):
    return resolve(config, "smax", configs.parse_updates(["with", *words]))


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("save_model=false", False),
        ("save_model=no", False),
        ("t_max=2e6", 2_000_000),
        ("t_max=2_000_000", 2_000_000),
        ("t_max=1.5e6", 1_500_000),
        ("lr=1e-3", 0.001),
        ("seed=0", 0),
        ("name=1e3", "1e3"),
        ("name='no'", "no"),
        ("env_args.continuing_episode=false", False),
        ("env_args.max_steps=2e2", 200),
    ],
)
def test_settings_mean_what_they_say(word, expected):
    value = typed(word)
    for key in word.partition("=")[0].split("."):
        value = value[key]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("td_lamda=0.3", "Did you mean 'td_lambda'"),
        ("env_args.map=3m", "Did you mean 'env_args.map_name'"),
        ("gamma=9.9", "gamma=9.9.*less than or equal to 1"),
        ("lr=nan", "lr=.*finite"),
        ("t_max=1.5", "t_max=1.5.*integer"),
        ("save_model=maybe", "True or False"),
        ("batch_size=6000", "batch_size=6000 is larger than buffer_size=5000"),
        ("attention_heads=3", "does not divide token_dim=32"),
        ("runner=episode", "batch_size_run=1"),
        ("use_per=True", "prioritised"),
        ("optimizer=sgd", "'adam' or 'rmsprop'"),
        ("rnn_hidden_dim=128", "no effect unless encoder=gru"),
        ("mixer_args.width=3", "takes no mixer_args"),
        ("lr 0.1", "with key=value"),
    ],
)
def test_a_mistake_gets_one_line_with_the_cause(words, message):
    with pytest.raises(UnsrError, match=message) as raised:
        typed(*words.split())
    assert "\n" not in str(raised.value)


def test_a_mistyped_config_gets_the_nearest_name():
    with pytest.raises(UnsrError, match="Did you mean 'unsr_plus'"):
        typed(config="unsr_pls")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_as_the_clean_one(encoding, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes("extends: unsr_plus  # é\r\nlr: 3e-4\r\nt_max: 2e6\r\n".encode(encoding))
    assert typed(config=str(path)) == typed(
        "lr=0.0003", "t_max=2000000", "name=mine", config="unsr_plus"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: 0.1\nlr: 0.2\n", "line 2: lr is set again"),
        ("lr: 0.1\n\tgamma: 1\n", "line 2"),
        ("td_lamda: 0.1\n", "Did you mean 'td_lambda'"),
        ("lr=0.1\n", "key: value"),
        ("lr: 0,1\n", "lr='0,1'"),
    ],
)
def test_an_ambiguous_file_gets_a_message(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UnsrError, match=message):
        typed(config=str(tmp_path / "mine.yaml"))


def test_an_env_file_is_typed_like_the_shipped_one(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        'env: sc2\nenv_args: {difficulty: 5, reward_sparse: "false"}'
    )
    env_args = resolve("unsr", str(tmp_path / "mine.yaml"), {})["env_args"]
    assert (env_args["difficulty"], env_args["reward_sparse"], env_args["map_name"]) == (
        "5",
        False,
        "3m",
    )


@pytest.mark.parametrize(
    ("env_args", "name"),
    [({"map_name": "3m"}, "3m"), ({"map_name": None}, "gymma"), ({"key": "Lift-v0"}, "Lift-v0")],
)
def test_a_run_is_filed_under_its_map_or_else_its_env(env_args, name):
    assert configs.map_of({"env": "gymma", "env_args": env_args}) == name


def test_the_example_on_the_method_page_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/method.md").read_text(), re.S)
    names = {}
    exec(code, names)
    assert names["q_tot"].shape == (10, 2, 1)


def test_every_setting_is_in_the_reference():
    assert KEYS - set(re.findall(r"`(\w+)`", (ROOT / "docs/settings.md").read_text())) == set()


def test_help_and_install_do_not_import_torch():
    code = "import sys, unsr_plugin.cli, unsr_plugin.hosts.installer; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"
