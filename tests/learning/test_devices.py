"""The CUDA path: as far as it can be checked without a GPU, and then with one."""

from collections import Counter

import pytest
import torch

from tests.support import builders
from unsr_plugin import compat, load_policy
from unsr_plugin.hosts import selfcheck
from unsr_plugin.models.backends import dense

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
needs_meta = pytest.mark.skipif(not compat.CURRENT_TORCH, reason="this torch lacks meta kernels")


def update_on_meta(name, steps):
    """Counts the values read back, and the tensors made on each device."""
    from torch.utils._python_dispatch import TorchDispatchMode

    counts = Counter()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
                counts["reads"] += 1
                return 1.0
            result = operator(*args, **(kwargs or {}))
            # Torch's own checkpointing makes empty tensors on the CPU, as placeholders.
            if isinstance(result, torch.Tensor) and result.dim() and result.numel():
                counts[result.device.type] += 1
            return result

    layout = builders.layout(healers=True)
    learner = builders.learner(name, layout)
    learner.online.to("meta"), learner.target.to("meta")
    learner.parameters = list(learner.online.parameters())
    learner.optimiser = torch.optim.Adam(learner.parameters)
    data = {k: v.to("meta") for k, v in builders.batch(layout, lengths=[steps] * 4).items()}
    with Watch():
        learner.train(data, 0, 0)
        learner.controller.forward(data, 0), learner.controller.forward(data, 1)
    return counts


@needs_meta
@pytest.mark.parametrize("name", ["unsr", "unsr_e", "unsr_plus", "updet_qmix", "rnn_qmix"])
@pytest.mark.parametrize("keep_limit", [0, dense.KEEP_LIMIT])
def test_an_update_makes_every_tensor_on_its_device(name, keep_limit, monkeypatch):
    monkeypatch.setattr(dense, "KEEP_LIMIT", keep_limit)
    counts = update_on_meta(name, 1)
    assert counts["meta"] > 100
    assert counts["cpu"] == 0


@needs_meta
def test_nothing_is_read_back_inside_the_time_loop():
    assert update_on_meta("unsr", 1)["reads"] == update_on_meta("unsr", 4)["reads"]


@needs_gpu
@pytest.mark.parametrize("name", builders.FAMILY)
def test_updates_and_acting_on_the_gpu_equal_the_cpus(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    layout, results = builders.layout(healers=True), []
    for device in ("cpu", "cuda"):
        learner = builders.learner(name, layout, minibatches=2, target_update_interval=2)
        learner.optimiser = torch.optim.SGD(learner.parameters, 0.05)  # Adam magnifies rounding
        if device == "cuda":
            learner.cuda()
        for seed, lengths in enumerate([(5, 3, 4, 1), (2, 7, 1, 3), (3, 3, 2), (5, 3, 4, 1)]):
            data = {k: v.to(device) for k, v in builders.batch(layout, lengths, seed=seed).items()}
            learner.train(data, 0, seed)
        with torch.no_grad():
            q = [learner.controller.forward(data, t).flatten() for t in range(3)]
        results.append(torch.cat([builders.weights(learner.online), *q]).cpu())
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@needs_gpu
@pytest.mark.parametrize("name", ["unsr", "unsr_plus", "rnn_qmix"])
@pytest.mark.parametrize("keep_limit", [0, dense.KEEP_LIMIT])
def test_graphs_follow_the_episodes_lengths_and_an_agent_that_moves(name, keep_limit, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(dense, "KEEP_LIMIT", keep_limit)
    on_cpu, on_gpu = (builders.learner(name, minibatches=2, target_update_interval=2) for _ in "ab")
    for learner in (on_cpu, on_gpu):
        learner.optimiser = torch.optim.SGD(learner.parameters, 0.05)
    on_gpu.cuda()
    for seed, longest in enumerate([6, 3, 20, 7, 12, 17, 8, 2]):
        data = builders.batch(lengths=(longest, 2, 1, longest, 2), seed=seed)
        on_cpu.train(data, 0, seed)
        on_gpu.train({k: v.cuda() for k, v in data.items()}, 0, seed)
        torch.testing.assert_close(
            builders.gradient(on_gpu).cpu(), builders.gradient(on_cpu), atol=1e-3, rtol=1e-3
        )
        on_gpu.agent.cpu().cuda()  # as in PyMARL3


@needs_gpu
def test_a_checkpoint_moves_between_devices(tmp_path):
    learner, data = builders.learner(), builders.batch()
    learner.cuda()
    learner.train({k: v.cuda() for k, v in data.items()}, 0, 0)
    learner.save_models(str(tmp_path))
    on_cpu = builders.learner(seed=1)
    on_cpu.load_models(str(tmp_path))
    on_cpu.train(data, 0, 0)
    learner.load_models(str(tmp_path))
    learner.train({k: v.cuda() for k, v in data.items()}, 0, 0)
    torch.testing.assert_close(
        builders.gradient(on_cpu), builders.gradient(learner).cpu(), atol=1e-3, rtol=1e-2
    )
    assert not next(load_policy(tmp_path).controller.parameters()).is_cuda


@needs_gpu
def test_the_doctors_comparison_passes():
    assert selfcheck.gradient_gap(builders.config(), torch.device("cuda")) < 1e-4
