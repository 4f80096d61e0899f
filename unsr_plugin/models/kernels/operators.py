"""The operators of a transformer block, each with its gradient. Matrices are [tokens, width]."""

from __future__ import annotations

import numpy as np
from numpy import float32, ndarray

from unsr_plugin.models.kernels import routine
from unsr_plugin.models.kernels.matmul import product, transpose
from unsr_plugin.models.kernels.simd import (
    LANES,
    exp,
    fma,
    if_positive,
    keep_first,
    larger,
    load,
    reshaped,
    splat,
    store,
    total,
)

NORM_EPSILON = 1e-5


@routine
def linear(out: ndarray, x: ndarray, weights: ndarray) -> None:
    """`weights` is [inputs + 1, outputs]; its last row is the bias."""
    product(out, x, weights[:-1, :], reshaped(weights[-1], len(x), out.shape[1], 0))


@routine
def linear_weight_gradient(d_weights: ndarray, d_out: ndarray, x: ndarray) -> None:
    product(d_weights[:-1, :], x.T, d_out, d_weights[:-1, :])
    bias = len(d_weights) - 1
    for c in range(0, d_out.shape[1], LANES):
        d_bias = splat(0)
        for t in range(len(d_out)):
            d_bias = d_bias + load(d_out, t, c)
        store(d_weights, bias, c, load(d_weights, bias, c) + d_bias)


@routine
def relu(out: ndarray, x: ndarray) -> None:
    for c in range(0, x.shape[1], LANES):
        for t in range(len(x)):
            store(out, t, c, larger(splat(0), load(x, t, c)))


@routine
def relu_gradient(d_x: ndarray, d_out: ndarray, out: ndarray) -> None:
    for c in range(0, out.shape[1], LANES):
        for t in range(len(out)):
            store(d_x, t, c, if_positive(load(out, t, c), load(d_out, t, c)))


@routine
def add_norm(
    out: ndarray, x: ndarray, y: ndarray, weights: ndarray, normed: ndarray, stats: ndarray
) -> None:
    """LayerNorm(x + y), with gain and bias in `weights`. Keeps `normed` and `stats` for later."""
    tokens, width = x.shape
    share = float32(1 / width)
    for t in range(tokens):
        sums = splat(0)
        for c in range(0, width, LANES):
            sums = sums + load(x, t, c) + load(y, t, c)
        stats[0, t] = total(sums) * share
    for t in range(tokens):
        mean, squares = splat(stats[0, t]), splat(0)
        for c in range(0, width, LANES):
            centred = keep_first(width - c, load(x, t, c) + load(y, t, c) - mean)
            store(normed, t, c, centred)
            squares = fma(centred, centred, squares)
        stats[0, t] = float32(1) / np.sqrt(total(squares) * share + float32(NORM_EPSILON))
    for c in range(0, width, LANES):
        gain, bias = load(weights, 0, c), load(weights, 1, c)
        for t in range(tokens):
            value = load(normed, t, c) * splat(stats[0, t])
            store(normed, t, c, value)
            store(out, t, c, fma(value, gain, bias))


@routine
def add_norm_gradient(
    d_x: ndarray,
    d_y: ndarray,
    d_weights: ndarray,
    d_out: ndarray,
    weights: ndarray,
    normed: ndarray,
    stats: ndarray,
) -> None:
    tokens, width = d_out.shape
    share = float32(1 / width)
    for t in range(tokens):
        sums, dots = splat(0), splat(0)
        for c in range(0, width, LANES):
            d_normed = load(d_out, t, c) * load(weights, 0, c)
            sums, dots = sums + d_normed, fma(d_normed, load(normed, t, c), dots)
        stats[1, t], stats[2, t] = total(sums) * share, total(dots) * share
    for c in range(0, width, LANES):
        gain, d_gain, d_bias = load(weights, 0, c), splat(0), splat(0)
        for t in range(tokens):
            d_value, value = load(d_out, t, c), load(normed, t, c)
            d_gain, d_bias = fma(d_value, value, d_gain), d_bias + d_value
            common = fma(value, splat(stats[2, t]), splat(stats[1, t]))
            d_sum = (d_value * gain - common) * splat(stats[0, t])
            store(d_x, t, c, d_sum)
            store(d_y, t, c, d_sum)
        store(d_weights, 0, c, load(d_weights, 0, c) + d_gain)
        store(d_weights, 1, c, load(d_weights, 1, c) + d_bias)


# Attention keeps its scores as [keys, queries], with the queries across a vector's lanes, so that
# a softmax needs no sum across lanes.


@routine
def _softmax(scores: ndarray, scale: float) -> None:
    for c in range(0, scores.shape[1], LANES):
        top, sums = load(scores, 0, c), splat(0)
        for key in range(1, len(scores)):
            top = larger(top, load(scores, key, c))
        for key in range(len(scores)):
            weight = exp((load(scores, key, c) - top) * splat(scale))
            store(scores, key, c, weight)
            sums = sums + weight
        share = splat(1) / sums
        for key in range(len(scores)):
            store(scores, key, c, load(scores, key, c) * share)


@routine
def _softmax_gradient(d_scores: ndarray, weights: ndarray, scale: float) -> None:
    for c in range(0, weights.shape[1], LANES):
        mean = splat(0)
        for key in range(len(weights)):
            mean = fma(load(weights, key, c), load(d_scores, key, c), mean)
        for key in range(len(weights)):
            change = (load(d_scores, key, c) - mean) * splat(scale)
            store(d_scores, key, c, load(weights, key, c) * change)


@routine
def _whole_vectors(count: int) -> int:
    """Scores are computed for whole vectors of queries; the surplus lanes are never read."""
    return (count + LANES - 1) // LANES * LANES


@routine
def attend(out: ndarray, qkv: ndarray, bounds: ndarray, weights: ndarray, flipped: ndarray) -> None:
    """Attention within each group of tokens. Keeps `weights`, [heads, keys, queries], for later."""
    width = out.shape[1]
    size = width // len(weights)
    scale = float32(size**-0.5)
    transpose(flipped, qkv[:, :width])
    for group in range(len(bounds) - 1):
        a, b = bounds[group] - bounds[0], bounds[group + 1] - bounds[0]
        lanes = _whole_vectors(b - a)
        for head in range(len(weights)):
            q, k, v = head * size, width + head * size, 2 * width + head * size
            scores = weights[head, a:b, :lanes]
            product(scores, qkv[a:b, k : k + size], flipped[q : q + size, a:])
            _softmax(scores, scale)
            product(out[a:b, q : q + size], scores.T, qkv[a:b, v : v + size])


@routine
def attend_gradient(
    d_qkv: ndarray,
    d_out: ndarray,
    qkv: ndarray,
    bounds: ndarray,
    weights: ndarray,
    flipped: ndarray,
    spare: ndarray,
) -> None:
    width = d_out.shape[1]
    size = width // len(weights)
    scale = float32(size**-0.5)
    transpose(flipped, d_out)
    for group in range(len(bounds) - 1):
        a, b = bounds[group] - bounds[0], bounds[group + 1] - bounds[0]
        d_scores = spare[: b - a, : _whole_vectors(b - a)]
        for head in range(len(weights)):
            q, k, v = head * size, width + head * size, 2 * width + head * size
            scores = weights[head, a:b, : d_scores.shape[1]]
            product(d_scores, qkv[a:b, v : v + size], flipped[q : q + size, a:])
            product(d_qkv[a:b, v : v + size], scores[:, : b - a], d_out[a:b, q : q + size])
            _softmax_gradient(d_scores, scores, scale)
            product(d_qkv[a:b, k : k + size], d_scores[:, : b - a], qkv[a:b, q : q + size])
            product(d_qkv[a:b, q : q + size], d_scores.T, qkv[a:b, k : k + size])
