import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unsr_plugin.learning.targets import td_lambda


def targets(rewards, values, ends, padding=0, junk=0.0, gamma=0.99, lam=0.6):
    def column(numbers):
        return torch.tensor([*numbers, *[junk] * (len(values) + padding - len(numbers))])[:, None]

    slot = torch.arange(len(values) + padding)[:, None]
    terminated, played = (slot == len(rewards) - 1) & ends, slot < len(rewards)
    return td_lambda(column(rewards), terminated, played, column(values), gamma, lam)[:, 0].tolist()


@pytest.mark.parametrize(("padding", "junk"), [(0, 0.0), (3, -50.0), (3, float("nan"))])
@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        # 1 + 0.99 * 10, then twice 1 + 0.99 * (0.4 * 10 + 0.6 * the next)
        (False, [11.7521524, 11.4346, 10.9]),
        (True, [8.259076, 5.554, 1.0]),
    ],
)
def test_targets_equal_a_hand_calculation(ends, expected, padding, junk):
    found = targets([1.0] * 3, [10.0] * 4, ends, padding, junk)
    assert found == pytest.approx(expected + [0] * (1 + padding))


def test_lambda_zero_is_the_plain_one_step_target():
    assert targets([1.0, 2.0], [9.0, 4.0, 6.0], False, gamma=0.5, lam=0) == [3, 5, 0]


@given(st.lists(st.floats(-1, 1, width=32), min_size=1, max_size=70))
def test_lambda_one_is_the_discounted_return(rewards):
    found = targets(rewards, [5.0] * (len(rewards) + 1), True, lam=1)
    assert found[0] == pytest.approx(sum(0.99**t * r for t, r in enumerate(rewards)), abs=1e-4)
