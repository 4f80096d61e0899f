import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import builders
from tests.support.processes import ROOT
from unsr_plugin.models.agent import AgentOutput

MIXERS = pytest.mark.parametrize(
    "settings",
    [
        {"mixer": "unsr_mixer"},
        {"mixer": "unsr_mixer", "mixer_state_value": False},
        {"mixer": "qmix"},
        {"mixer": "vdn"},
        {"mixer": f"{ROOT}/examples/own_parts.py:WeightedSum", "mixer_args": {"width": 8}},
    ],
)


def team_value(settings, seed):
    mixer = builders.learner(seed=seed, **settings).mixer
    state, query = 3 * torch.randn(1, 1, 11), 3 * torch.randn(1, 1, 3, 64)
    alive = torch.ones(1, 1, 3, dtype=torch.bool)

    def value(q, actions):
        output = AgentOutput(q[None, None], query if mixer.takes_queries else None, None)
        return mixer(output, torch.tensor(actions)[None, None], state, alive)

    return value


@MIXERS
@given(seed=st.integers(0, 10**6))
def test_q_tot_is_monotonic_in_each_agents_q(settings, seed):
    value = team_value(settings, seed)
    q = (5 * torch.randn(3, 1)).requires_grad_()
    value(q, [0, 0, 0]).backward()
    assert (q.grad >= 0).all()
    assert q.grad.any()


@MIXERS
@pytest.mark.parametrize("seed", range(3))
def test_greedy_actions_are_the_brute_force_best(settings, seed):
    value = team_value(settings, seed)
    q = torch.randn(3, 4)
    best = max(value(q, joint) for joint in itertools.product(range(4), repeat=3))
    assert value(q, q.argmax(-1).tolist()) == best


def test_a_dead_agent_takes_no_weight():
    mixer = builders.learner().mixer.network
    alive = torch.tensor([True, False, True])
    shares = mixer.attention(torch.randn(11), torch.randn(3, 64), alive)
    assert not shares[:, 1].any()
    torch.testing.assert_close(shares.sum(-1), torch.ones(4))
    assert mixer(torch.zeros(3), torch.randn(11), torch.randn(3, 64), alive & False).isfinite()
