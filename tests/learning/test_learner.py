import copy
import faulthandler
import sys

import pytest
import torch

from tests.support import builders
from tests.support.processes import ROOT
from unsr_plugin import threads
from unsr_plugin.errors import UnsrError

EXAMPLE = f"{ROOT}/examples/own_parts.py"


def gradient_of(data, name="unsr", **changes):
    learner = builders.learner(name, minibatches=1, **changes)
    learner.train(data, 0, 0)
    return builders.gradient(learner)


@pytest.mark.parametrize(
    ("name", "backend"),
    [("unsr", "dense")] + [(n, "auto") for n in ("unsr", "unsr_paper", "unsr_plus", "rnn_qmix")],
)
def test_padding_changes_nothing(name, backend):
    data = builders.batch()
    padded = {k: torch.cat([v, torch.zeros_like(v[:, :3])], 1) for k, v in data.items()}
    empty = padded["filled"][..., 0] == 0
    for key in ("obs", "state", "reward", "actions", "terminated"):
        padded[key][empty] = 7
    found, expected = (gradient_of(one, name, attention_backend=backend) for one in (padded, data))
    torch.testing.assert_close(found, expected)


def test_what_a_dead_agent_does_changes_nothing():
    data = builders.batch()
    data["obs"][:, 2:, 0] = 0
    other = copy.deepcopy(data)
    other["actions"][:, 2:, 0], other["avail_actions"][:, 2:, 0] = 5, 1
    for name in ("unsr", "unsr_qmix"):
        assert torch.equal(gradient_of(other, name), gradient_of(data, name))


def test_a_batch_is_learnt_from_as_its_minibatches_would_be_one_after_another():
    data = builders.batch(lengths=(4, 3, 4, 2))
    whole, by_parts = (builders.learner(minibatches=count) for count in (4, 1))
    whole.train(data, 0, 0)
    for row in range(4):
        by_parts.train({key: column[row : row + 1] for key, column in data.items()}, 0, 0)
    assert whole.optimiser.state_dict()["state"][0]["step"] == 4
    assert torch.equal(builders.weights(whole.online), builders.weights(by_parts.online))


def test_targets_are_copied_at_the_interval():
    learner, copied = builders.learner(target_update_interval=16), []
    for episode in range(0, 40, 8):
        learner.train(builders.batch(), 0, episode)
        copied.append(
            torch.equal(builders.weights(learner.online), builders.weights(learner.target))
        )
    assert copied == [False, False, True, False, True]


@pytest.mark.parametrize(("interval", "share"), [(32, 0.25), (4, 1)])
def test_with_averaged_weights_a_moving_average_plays_and_gives_the_targets(interval, share):
    learner = builders.learner("unsr_plus", minibatches=1, target_update_interval=interval, lr=0.1)
    expected = builders.weights(learner.online)
    for episode in range(0, 48, 8):
        learner.train(builders.batch(seed=episode), 0, episode)
        expected = (1 - share) * expected + share * builders.weights(learner.online)
        torch.testing.assert_close(builders.weights(learner.target), expected)
    playing = builders.weights(learner.controller.agent)
    torch.testing.assert_close(playing, expected[: len(playing)])


def test_the_gradient_is_clipped():
    assert gradient_of(builders.batch(), grad_norm_clip=0.01).norm() == pytest.approx(
        0.01, rel=1e-3
    )


@pytest.mark.parametrize("key", ["obs", "reward", "state"])
def test_a_loss_that_is_not_finite_never_reaches_the_weights(key):
    learner, data = builders.learner(), builders.batch()
    before = builders.weights(learner.online)
    data[key][0, 0] = float("nan")
    with pytest.raises(UnsrError, match="not finite"):
        learner.train(data, 0, 0)
    assert torch.equal(builders.weights(learner.online), before)


def test_threads_change_no_bit_and_never_deadlock(monkeypatch):
    results, interval = [], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    faulthandler.dump_traceback_later(200, exit=True, file=sys.__stderr__)
    try:
        threads.take_from_torch()
        for count in (1, 3):
            monkeypatch.setattr(threads, "take_from_torch", lambda count=count: count)
            learner = builders.learner(minibatches=2)
            for seed in range(60):
                learner.train(builders.batch(seed=seed), 0, seed)
            results.append(builders.weights(learner.online))
    finally:
        faulthandler.cancel_dump_traceback_later()
        sys.setswitchinterval(interval)
    assert torch.equal(*results)


def test_no_two_configs_give_the_same_loss():
    losses = set()
    for name in builders.FAMILY:
        learner = builders.learner(name)
        learner.train(builders.batch(), 0, 0)
        losses.add(learner.logger["loss_td"])
    assert len(losses) == len(builders.FAMILY) == 10


@pytest.mark.parametrize("name", builders.FAMILY)
def test_vdn_works_with_any_agent(name):
    assert gradient_of(builders.batch(), name, mixer="vdn").any()


def test_the_example_mixer_and_head_work_on_both_back_ends():
    parts = {
        "mixer": f"{EXAMPLE}:WeightedSum",
        "mixer_args": {"width": 16},
        "head": f"{EXAMPLE}:MaxHead",
        "head_args": {"segment": "enemies"},
    }
    found = [gradient_of(builders.batch(), attention_backend=b, **parts) for b in ("auto", "dense")]
    torch.testing.assert_close(*found)
    assert found[0].any()


@pytest.mark.parametrize(
    ("mixer", "message"),
    [
        ("qmx", "Did you mean 'qmix'"),
        (f"{EXAMPLE}:Weighted", "'WeightedSum'"),
        ("no.py:M", "not exist"),
    ],
)
def test_a_mixer_that_is_not_there_is_named(mixer, message):
    with pytest.raises(UnsrError, match=message):
        builders.learner(mixer=mixer)
