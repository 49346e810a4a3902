# SPDX-License-Identifier: MIT
"""Leads Paddle's attention to the plug-in's fused kernel, which Paddle offers only to GPUs.

That kernel has no second derivative, and gives a mask no gradient. So it is used where no gradient
is wanted, or where the program has ruled out Paddle's generic attention with sdpa_kernel().
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

_MAX_HEAD_SIZE = 4096


def _is_ours(place: Any) -> bool:
    return bool(place.is_custom_place() and place.custom_device_type() == "vaccel")


def _can_fuse(q: Any, k: Any, v: Any, mask: Any, causal: bool) -> bool:
    """Whether the kernel gives what the generic code would. Tensors are batch, positions, heads."""
    paddle = sys.modules["paddle"]
    given = [x for x in (q, k, v, mask) if x is not None]
    if not paddle.in_dynamic_mode() or not all(_is_ours(x.place) and x.size for x in given):
        return False
    if paddle.is_grad_enabled() and not all(x.stop_gradient for x in given):
        return False
    if not q.is_floating_point() or any(x.dtype != q.dtype for x in given):
        return False
    if q.ndim != 4 or k.shape != v.shape or q.shape[-1] > _MAX_HEAD_SIZE:
        return False
    if [q.shape[0], *q.shape[2:]] != [k.shape[0], *k.shape[2:]]:
        return False
    scores = [q.shape[0], q.shape[2], q.shape[1], k.shape[1]]
    if causal:
        return mask is None and scores[2] == scores[3]
    return mask is None or list(paddle.broadcast_shape(mask.shape, scores)) == scores


def _fused_where_possible(generic: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(generic)
    def attend(
        query: Any,
        key: Any,
        value: Any,
        mask: Any = None,
        dropout_rate: float = 0.0,
        causal: bool = False,
        return_softmax: bool = False,
        training: bool = True,
        scale: float | None = None,
    ) -> Any:
        is_plain = not (dropout_rate and training) and not return_softmax and not scale
        if not is_plain or not _can_fuse(query, key, value, mask, causal):
            options = dropout_rate, causal, return_softmax, training, scale
            return generic(query, key, value, mask, *options)
        flash_attn = sys.modules["paddle"]._C_ops.flash_attn
        return flash_attn(query, key, value, None, mask, 0.0, causal, False, True, "")[0], None

    return attend


def install() -> None:
    """For a program that has chosen vaccel: a CPU program's attention stays Paddle's own."""
    sdpa = sys.modules["paddle.nn.functional.sdpa"]
    flash = sys.modules["paddle.nn.functional.flash_attention"]
    has_hardware = sdpa.check_flash_attention_hardware_support

    def is_insisted_on(device: int) -> bool:
        on_vaccel = sys.modules["paddle"].get_device().startswith("vaccel")
        insists = sdpa.SDPBackend.MATH not in sdpa._get_enabled_backends()
        return (on_vaccel and insists) or bool(has_hardware(device))

    vars(sdpa)["check_flash_attention_hardware_support"] = is_insisted_on
    for module in sdpa, flash:
        vars(module)["_math_attention"] = _fused_where_possible(module._math_attention)
