"""TD(lambda) targets."""

from __future__ import annotations

import torch
from torch import Tensor


def td_lambda(
    reward: Tensor, terminated: Tensor, played: Tensor, value: Tensor, gamma: float, lam: float
) -> Tensor:
    """G(t) = r(t) + gamma ((1 - lambda) V(t+1) + lambda G(t+1)), all as [time, batch].

    An episode's last step takes all of V(t+1) if it was truncated, and none if it terminated.
    The last slot is never played from, and G is zero wherever nothing was played.
    """
    zero = torch.zeros_like(value)
    bootstrap = torch.where(terminated, zero, value.roll(-1, 0)) * (1 - lam * played.roll(-1, 0))
    returns = torch.where(played, reward + gamma * bootstrap, zero)
    # G(t) is the sum over k of (gamma lambda)^k returns(t + k). Doubling the reach of the sum in
    # each pass takes log(time) operators, where a loop over steps would take one for each.
    reach = 1
    while reach < len(returns):
        returns[:-reach] += (gamma * lam) ** reach * returns[reach:]
        reach *= 2
    return returns
