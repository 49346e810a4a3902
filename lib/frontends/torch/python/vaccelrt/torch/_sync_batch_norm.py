# SPDX-License-Identifier: MIT
"""The steps of SyncBatchNorm, for which PyTorch has CUDA kernels alone. Channels are axis 1."""

import torch
from torch import Tensor


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _other_axes(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _along_channels(vector: Tensor, x: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (x.dim() - 2))


def _statistics(x: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_wide(x), _other_axes(x), correction=0)
    return mean, (variance + epsilon).rsqrt()


def _combine_statistics(
    x: Tensor,
    means: Tensor,
    inverse_deviations: Tensor,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    momentum: float,
    epsilon: float,
    counts: Tensor | int,
) -> tuple[Tensor, Tensor]:
    """Each row of the statistics is one rank's, over as many values as its count says."""
    if isinstance(counts, int):
        counts = means.new_full([len(means)], counts)
    counts = counts.to(means.dtype).unsqueeze(1)
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    spreads = inverse_deviations.square().reciprocal() - epsilon + (means - mean).square()
    squares = torch.where(counts > 0, spreads * counts, 0).sum(0)
    for running, value in (running_mean, mean), (running_variance, squares / (total - 1)):
        if running is not None:
            running.copy_(_wide(running) * (1 - momentum) + value * momentum)
    return mean, (squares / total + epsilon).rsqrt()


def _normalize(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    inverse_deviation: Tensor,
    epsilon: float,
) -> Tensor:
    scale = inverse_deviation if weight is None else inverse_deviation * weight
    y = (x - _along_channels(mean, x)) * _along_channels(scale, x)
    return (y if bias is None else y + _along_channels(bias, x)).to(x.dtype)


def _gradient_sums(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    *wanted: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The two sums that the ranks share, and the gradients of the weight and the bias."""
    plain = _wide(grad).sum(_other_axes(x))
    centered = (grad * (x - _along_channels(mean, x))).sum(_other_axes(x))
    dtype = (mean if weight is None else weight).dtype
    return plain, centered, (centered * inverse_deviation).to(dtype), plain.to(dtype, copy=True)


def _input_gradient(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    plain_sum: Tensor,
    centered_sum: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _along_channels(centered_sum / total * inverse_deviation.square(), x)
    scale = inverse_deviation if weight is None else inverse_deviation * weight
    residual = grad - _along_channels(plain_sum / total, x) - (x - _along_channels(mean, x)) * slope
    return (residual * _along_channels(scale, x)).to(x.dtype)


OPERATORS = {
    "batch_norm_stats": _statistics,
    "batch_norm_gather_stats": _combine_statistics,
    "batch_norm_gather_stats_with_counts": _combine_statistics,
    "batch_norm_elemt": _normalize,
    "batch_norm_backward_reduce": _gradient_sums,
    "batch_norm_backward_elemt": _input_gradient,
}
