import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import builders, oracle
from unsr_plugin.models.backends import dense, program


def assert_update_matches(name, layout, data, **changes):
    learner = builders.learner(name, layout, minibatches=1, grad_norm_clip=1e9, **changes)
    for parameter in [*learner.online.parameters(), *learner.target.parameters()]:
        parameter.data += 0.05 * torch.randn_like(parameter)  # no gain of one, no equal networks
    online, target = (
        [oracle.doubles(agent), oracle.doubles(mixer.network)]
        for agent, mixer in (learner.online, learner.target)
    )
    output, _ = builders.unroll(learner.online[0], data)
    for row in range(len(data["obs"])):
        for t, living in enumerate(oracle.episode(online[0], learner.config, layout, data, row)):
            for agent, q in enumerate(output.q[t, row]):
                expected = living[agent][0].float() if agent in living else torch.zeros_like(q)
                torch.testing.assert_close(q, expected, atol=1e-5, rtol=1e-5)

    loss = oracle.loss(online, target, learner.config, layout, data)
    loss.backward()
    learner.train(data, 0, 0)
    assert learner.logger["loss_td"] == pytest.approx(loss.item(), rel=1e-5)
    for (key, weight), ours in zip([*online[0].items(), *online[1].items()], learner.parameters):
        expected = torch.zeros_like(ours) if weight.grad is None else weight.grad.float()
        torch.testing.assert_close(ours.grad, expected, atol=1e-5, rtol=1e-4, msg=key)


@pytest.mark.parametrize("backend", ["packed", "dense", "recomputed"])
@pytest.mark.parametrize("name", builders.TRANSFORMERS)
def test_outputs_and_gradients_equal_the_plain_loop(name, backend, monkeypatch):
    if backend == "recomputed":
        monkeypatch.setattr(dense, "KEEP_LIMIT", 0)
    layout = builders.layout(healers=True)
    choice = "auto" if backend == "packed" else "dense"
    assert_update_matches(name, layout, builders.batch(layout), attention_backend=choice)


@given(
    head_width=st.sampled_from([2, 3, 8, 17, 33]),
    heads=st.integers(2, 3),
    mlp_dim=st.sampled_from([1, 15, 40]),
    z=st.sampled_from([5, 16, 50]),
    blocks=st.integers(1, 3),
    enemies=st.sampled_from([1, 6, 13, 30]),
    seen=st.sampled_from([0.0, 0.5, 1.0]),
)
def test_widths_and_groups_need_not_fill_a_vector(
    head_width, heads, mlp_dim, z, blocks, enemies, seen
):
    layout = builders.layout(2, enemies)
    data = builders.batch(layout, lengths=(2, 1), seen=seen)
    sizes = {"token_dim": head_width * heads, "attention_heads": heads, "mlp_dim": mlp_dim}
    assert_update_matches("unsr", layout, data, **sizes, unit_state_dim=z, blocks=blocks)


def test_a_view_may_be_larger_than_a_tile():
    layout = builders.layout(2, program.TILE_TOKENS + 5)
    assert_update_matches("unsr_plus", layout, builders.batch(layout, lengths=(2, 1), seen=1))
