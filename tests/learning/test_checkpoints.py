import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support import builders
from tests.support.processes import ROOT
from unsr_plugin import compat, load_policy
from unsr_plugin.errors import UnsrError
from unsr_plugin.learning.checkpoints import Checkpoint, locate


def saved(folder, name="unsr", on=None):
    learner = builders.learner(name, on)
    learner.train(builders.batch(on), 0, 0)
    folder.mkdir(exist_ok=True)
    learner.save_models(str(folder))
    return learner


@pytest.mark.parametrize("name", builders.FAMILY)
def test_a_loaded_learner_goes_on_exactly_as_the_saved_one(name, tmp_path):
    first, second = saved(tmp_path, name), builders.learner(name, seed=1)
    second.load_models(str(tmp_path))
    assert torch.equal(builders.weights(second.target), builders.weights(first.target))
    for learner in (first, second):
        learner.train(builders.batch(seed=1), 0, 8)
    assert torch.equal(builders.weights(second.online), builders.weights(first.online))


@pytest.mark.parametrize("averaged", [False, True])
def test_a_resumed_run_may_switch_averaging_on_or_off(averaged, tmp_path):
    first = builders.learner("unsr_plus", average_weights=averaged)
    first.train(builders.batch(), 0, 0)
    first.save_models(str(tmp_path))
    second = builders.learner("unsr_plus", seed=1, average_weights=not averaged)
    second.load_models(str(tmp_path))
    assert torch.equal(builders.weights(second.online), builders.weights(first.online))
    assert torch.equal(builders.weights(second.target), builders.weights(first.target))


def test_agent_th_is_a_plain_state_dict_and_a_new_lr_is_honoured(tmp_path):
    assert (
        compat.load(saved(tmp_path) and tmp_path / "agent.th").keys()
        == builders.learner().agent.state_dict().keys()
    )
    resumed = builders.learner(lr=0.5)
    resumed.load_models(str(tmp_path))
    assert resumed.optimiser.param_groups[0]["lr"] == 0.5


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def from_the_future(path):
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))


@pytest.mark.parametrize(
    ("file", "harm", "message"),
    [
        ("mixer.th", lambda path: path.unlink(), "damaged.*mixer.th is missing"),
        ("opt.th", lambda path: path.write_bytes(path.read_bytes()[:999]), "damaged.*opt.th"),
        ("agent.th", flip_a_bit, "damaged.*agent.th"),
        ("checkpoint.json", lambda path: path.write_text("{"), "damaged.*checkpoint.json"),
        ("checkpoint.json", from_the_future, "format 99, which is newer"),
    ],
)
def test_a_bad_checkpoint_says_what_is_wrong(file, harm, message, tmp_path):
    learner = saved(tmp_path)
    harm(tmp_path / file)
    with pytest.raises(UnsrError, match=message):
        learner.load_models(str(tmp_path))


def test_a_checkpoint_of_another_map_or_network_is_refused(tmp_path):
    saved(tmp_path)
    with pytest.raises(UnsrError, match="another map"):
        builders.learner(on=builders.layout(5, 5)).load_models(str(tmp_path))
    with pytest.raises(UnsrError, match="differs from this run's"):
        builders.learner(token_dim=16).load_models(str(tmp_path))


@pytest.mark.skipif(not compat.CURRENT_TORCH, reason="this torch has no weights_only")
def test_pickled_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    saved(tmp_path)
    torch.save({"weight": Trap()}, tmp_path / "agent.th")
    with pytest.raises(UnsrError, match="damaged"):
        load_policy(tmp_path)
    assert not (tmp_path / "sprung").exists()


def test_steps_are_chosen_as_hosts_choose_them(tmp_path):
    for name in ("900", "1000", ".2000.abc.partial"):
        (tmp_path / name).mkdir()
    assert (locate(tmp_path).name, locate(tmp_path, 920).name) == ("1000", "900")
    with pytest.raises(UnsrError, match=r"missing.*does not exist"):
        locate(tmp_path / "nowhere")


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("name", ["unsr", "unsr_plus"])
def test_a_loaded_policy_chooses_the_actions_of_training(name, batched, tmp_path):
    learner, data = saved(tmp_path, name), builders.batch(lengths=(5, 5))
    policy, rows = load_policy(tmp_path), slice(None) if batched else 0
    for _ in range(2):
        policy.reset()
        for t in range(5):
            chosen = policy.act(
                data["obs"][rows, t].tolist(), data["avail_actions"][rows, t].numpy()
            )
            data["actions"][rows, t, :, 0] = torch.from_numpy(chosen)
        q = builders.unroll(learner.agent, data)[0].q.transpose(0, 1)
        best = q.masked_fill(data["avail_actions"] == 0, -np.inf).argmax(-1)
        assert torch.equal(data["actions"][rows, :5, :, 0], best[rows, :5])
    with pytest.raises(UnsrError, match="shape"):
        policy.act(np.ones((3, 2)), np.ones((3, 10)))


def test_a_policy_opens_after_the_file_of_its_head_has_moved(tmp_path):
    first = Path(shutil.copy(ROOT / "examples/own_parts.py", tmp_path / "heads.py"))
    learner = builders.learner(head=f"{first}:MaxHead", head_args={"segment": "enemies"})
    learner.save_models(str(tmp_path))
    moved = first.rename(tmp_path / "moved.py")
    agent = load_policy(tmp_path, head=f"{moved}:MaxHead").controller.agent
    assert inspect.getfile(type(agent.head)) == str(moved)
    assert torch.equal(builders.weights(agent), builders.weights(learner.agent))


def test_unsr_plus_starts_a_run_on_another_map_with_a_fresh_mixer(tmp_path):
    source, larger = saved(tmp_path, "unsr_plus"), builders.layout(6, 8)
    fresh = builders.learner("unsr_plus", larger, seed=1)
    moved = builders.learner("unsr_plus", larger, seed=1, init_from=str(tmp_path))
    for agent in (moved.agent, moved.online[0], moved.target[0]):
        assert torch.equal(builders.weights(agent), builders.weights(source.agent))
    assert torch.equal(builders.weights(moved.mixer), builders.weights(fresh.mixer))
    assert not moved.optimiser.state


@pytest.mark.parametrize(
    ("name", "width", "reason"),
    [
        ("unsr", 5, "flattens the entities"),
        ("rnn_qmix", 5, "flat observation"),
        ("updet_qmix", 5, "last action"),
        ("unsr_plus", 7, "5 for each of its enemies.*7 for each of its enemies"),
    ],
)
def test_a_policy_that_cannot_move_says_why(name, width, reason, tmp_path):
    saved(tmp_path, name)
    agent = builders.learner(name, builders.layout(6, 8, enemy_width=width)).agent
    with pytest.raises(UnsrError, match=reason):
        Checkpoint(tmp_path).load_policy_into(agent)
