import pytest
import torch

from tests.support import builders
from unsr_plugin.errors import UnsrError

BACKENDS = pytest.mark.parametrize("backend", ["auto", "dense"])


def swap_rows(obs, segment, a, b):
    swapped = obs.clone()
    rows = swapped[..., segment.offset : segment.stop].unflatten(-1, (segment.count, segment.width))
    rows[..., [a, b], :] = rows[..., [b, a], :]
    return swapped


@BACKENDS
@pytest.mark.parametrize("name", builders.FAMILY)
def test_acting_step_by_step_gives_the_q_values_of_training(name, backend):
    learner, data = builders.learner(name, attention_backend=backend), builders.batch()
    data["obs"][0, 2, 0] = 0  # an agent that comes back to life
    trained, active = builders.unroll(learner.agent, data)
    learner.controller.init_hidden(4)
    acted = torch.stack([learner.controller.forward(data, t) for t in range(len(active))])
    torch.testing.assert_close(acted[active], trained.q[active], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("name", ["unsr", "unsr_plus"])
def test_acting_sees_new_weights_in_the_next_episode(name):
    learner, data = builders.learner(name, lr=0.1), builders.batch()
    with torch.no_grad():
        learner.controller.forward(data, 0)
        learner.train(data, 0, 0)
        learner.controller.init_hidden(4)
        acted = learner.controller.forward(data, 0)
    torch.testing.assert_close(
        acted, builders.unroll(learner.agent, data)[0].q[0], atol=1e-4, rtol=1e-4
    )


@BACKENDS
def test_a_step_at_which_all_are_dead_gives_zeros(backend):
    controller = builders.learner("unsr_plus", attention_backend=backend).controller
    assert not controller.step(torch.zeros(2, 3, controller.layout.obs_size), None).any()


@BACKENDS
@pytest.mark.parametrize(("mask_unseen", "matters"), [(True, False), (False, True)])
def test_the_embedding_of_an_unseen_entity_changes_nothing(backend, mask_unseen, matters):
    agent = builders.learner(attention_backend=backend, mask_unseen=mask_unseen).agent
    data = builders.batch(seen=0)
    before = builders.unroll(agent, data)[0].q
    agent.encoder.embeddings[2].bias.data += torch.randn(32)
    assert torch.equal(builders.unroll(agent, data)[0].q, before) != matters


@BACKENDS
@pytest.mark.parametrize(
    ("name", "remembers"), [("unsr", True), ("unsr_h", True), ("unsr_e", False)]
)
def test_only_the_entities_query_is_free_of_history(name, remembers, backend):
    agent, data = builders.learner(name, attention_backend=backend).agent, builders.batch()
    other = {**data, "obs": data["obs"].clone()}
    other["obs"][:, 0] *= -1
    first, second = (builders.unroll(agent, one)[0] for one in (data, other))
    assert not torch.allclose(first.q[1], second.q[1])
    assert torch.equal(first.query[1:], second.query[1:]) != remembers


def test_each_query_is_what_the_family_table_says():
    data = builders.batch(lengths=(2, 2))
    outputs = {
        name: builders.unroll(builders.learner(name).agent, data) for name in ("unsr_o", "unsr_h")
    }
    raw, (memory, active) = outputs["unsr_o"][0].query, outputs["unsr_h"]
    assert torch.equal(raw, data["obs"].transpose(0, 1))
    assert not raw.requires_grad
    assert torch.equal(memory.query[-1][active[-1]], memory.memory[active[-1]])
    agent = builders.learner("unsr").agent
    output, active = builders.unroll(agent, data)
    torch.testing.assert_close(agent.head.q(output.query)[active], output.q[active])
    output.query.sum().backward()
    assert agent.encoder.blocks[0].qkv.weight.grad.any()


@BACKENDS
def test_swapping_two_enemies_swaps_their_attack_values(backend):
    layout = builders.layout()
    agent, data = builders.learner("unsr_plus", attention_backend=backend).agent, builders.batch()
    swapped = {**data, "obs": swap_rows(data["obs"], layout.segments[1], 0, 2)}
    before, after = (builders.unroll(agent, one)[0] for one in (data, swapped))
    torch.testing.assert_close(after.q, before.q[..., [0, 1, 2, 3, 4, 5, 8, 7, 6, 9]])
    torch.testing.assert_close(after.query, before.query)
    assert not torch.allclose(after.q, before.q)


@BACKENDS
def test_swapping_two_allies_changes_only_a_healers_two_values(backend):
    layout = builders.layout(4, 5, healers=True)
    agent = builders.learner("unsr_plus", layout, attention_backend=backend).agent
    data = builders.batch(layout, seen=1)
    alive = data["obs"].any(-1)
    data["obs"][..., layout.targets.healer_column] = alive * torch.tensor([0.0, 1, 0, 0])
    swapped = {**data, "obs": swap_rows(data["obs"], layout.segments[2], 0, 1)}  # agents 0 and 2
    before, after = (builders.unroll(agent, one)[0].q for one in (data, swapped))
    expected = before.clone()
    expected[:, :, 1, [6, 8]] = before[:, :, 1, [8, 6]]
    torch.testing.assert_close(after, expected)
    assert not torch.allclose(after, before)


@pytest.mark.parametrize("name", ["unsr_plus", "updet_qmix"])
def test_an_unseen_target_has_a_finite_learnable_value(name):
    agent = builders.learner(name).agent
    output, active = builders.unroll(agent, builders.batch(seen=0))
    attacks = output.q[active][:, 6:]
    attacks.sum().backward()
    assert attacks.isfinite().all()
    assert any(p.grad is not None and p.grad.any() for p in agent.head.parameters())


def test_no_weight_of_unsr_plus_depends_on_the_number_of_units():
    agents = [
        builders.learner("unsr_plus", builders.layout(*size)).agent for size in ((2, 1), (9, 20))
    ]
    small, large = ({k: v.shape for k, v in agent.state_dict().items()} for agent in agents)
    assert small == large


@pytest.mark.parametrize("name", ["updet_qmix", "rnn_qmix"])
def test_an_agent_without_z_cannot_give_it_to_the_mixer(name):
    with pytest.raises(UnsrError, match="mixer_query"):
        builders.learner(name, mixer="unsr_mixer")
    builders.learner(name, mixer="unsr_mixer", mixer_query="memory").train(builders.batch(), 0, 0)
