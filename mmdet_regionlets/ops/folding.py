"""A batch norm with fixed statistics, folded into the weight and the bias of the convolution before it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .backends import kernels


class Norm(NamedTuple):
    gain: Tensor
    bias: Tensor
    mean: Tensor
    variance: Tensor

    def affine(self, eps: float) -> tuple[Tensor, Tensor]:
        """The scale and the shift that it applies to each channel."""
        scale = self.gain * (self.variance + eps).rsqrt()
        return scale, self.bias - self.mean * scale


def fold(
    weight: Tensor, bias: Tensor | None, scale: Tensor, shift: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The weight and the bias, in ``dtype``, of one convolution that also scales and shifts its output."""
    return (weight * scale[:, None, None, None]).to(dtype), (shift if bias is None else shift + bias * scale).to(dtype)


def fold_at_once(
    weight: Tensor, bias: Tensor | None, norm: Norm, eps: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """`fold` straight from the norm's tensors, in one Triton launch. A CUDA graph must do it at every replay."""
    rows = (*norm, *([] if bias is None else [bias]))
    fits = all(each.dtype == torch.float32 and each.shape == weight.shape[:1] and each.is_contiguous() for each in rows)
    if fits and weight.dtype == torch.float32 and weight.is_contiguous(memory_format=_layout(weight)):
        return _Fold.apply(weight, bias, *norm, eps, dtype)
    return fold(weight, bias, *norm.affine(eps), dtype)


def _layout(weight: Tensor) -> torch.memory_format:
    return torch.contiguous_format if weight.is_contiguous() else torch.channels_last


class _Fold(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, *rest: Any) -> tuple[Tensor, Tensor]:
        norm, (ctx.eps, dtype) = rest[:4], rest[4:]
        ctx.save_for_backward(weight, bias, *norm)
        ctx.set_materialize_grads(False)
        folded, shift = kernels('folding', weight).fold(weight, bias, norm, ctx.eps, dtype)
        if not any(ctx.needs_input_grad[1:4]):  # Or the convolution would sum a whole map for its gradient.
            ctx.mark_non_differentiable(shift)
        return folded, shift

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_folded: Tensor | None, grad_shift: Tensor | None) -> tuple:
        weight, bias, *norm = ctx.saved_tensors
        grad_folded = (
            torch.zeros_like(weight) if grad_folded is None else grad_folded.contiguous(memory_format=_layout(weight))
        )
        grad_shift = None if grad_shift is None else grad_shift.contiguous()
        grad_weight, rows = kernels('folding', weight).unfold(weight, bias, (*norm,), ctx.eps, grad_folded, grad_shift)
        grads = zip((grad_weight, *rows), ctx.needs_input_grad, strict=False)
        return *(grad if needed else None for grad, needed in grads), *[None] * 4
