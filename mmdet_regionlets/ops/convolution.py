"""``relu(conv(x) + bias + residual)`` as one step, on channels-last maps.

On a CPU it is Winograd's algorithm where that pays, and else oneDNN with the sum and the ReLU fused in.
Elsewhere it is PyTorch's own convolution, and in a CUDA graph one more pass over the result does all the rest.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import backend, is_eager, is_recorded, kernels
from .products import product

_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith('AVX')
_LAST = torch.channels_last


class Geometry(NamedTuple):
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry,
    residual: Tensor | None = None, relu: bool = False, packed: dict[str, Tensor] | None = None,
) -> Tensor:  # fmt: skip
    """All tensors have one dtype. ``packed`` keeps other forms of a ``weight`` that does not change."""
    if not _has_kernel(x):
        if bias is not None and is_eager(x) and is_recorded(x) and x.ndim == 4 and x.dtype != torch.float64:
            out = F.conv2d(x, weight, None, *geometry).contiguous(memory_format=_LAST)
            residual = None if residual is None else residual.expand_as(out).contiguous(memory_format=_LAST)
            return _Finish.apply(out, bias.contiguous(), residual, relu)
        out = F.conv2d(x, weight, bias, *geometry)
        out = out if residual is None else out.add_(residual)
        return out.relu_() if relu else out
    x, residual = (None if each is None else each.contiguous(memory_format=_LAST) for each in (x, residual))  # type: ignore[assignment]
    if x.shape[1] != weight.shape[1] * geometry.groups:
        raise ValueError(f'a weight of shape {tuple(weight.shape)} does not fit an input of {x.shape[1]} channels')
    with torch.autocast('cpu', enabled=False):
        return _Convolution.apply(x, weight, bias, residual, geometry, relu, packed)


def _has_kernel(x: Tensor) -> bool:
    if not (_ONEDNN and torch.backends.mkldnn.enabled and is_eager(x) and backend(x) == 'cpu'):
        return False
    if x.ndim != 4 or not x.numel():
        return False
    return x.dtype == torch.float32 or (x.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _winograd(x: Tensor, weight: Tensor, geometry: Geometry) -> Any:
    """Its module, where it applies. In bfloat16 it would lose too many digits."""
    dilation = (geometry.dilation[0],) * 2
    if x.dtype != torch.float32 or weight.shape[2:] != (3, 3) or geometry != ((1, 1), dilation, dilation, 1):
        return None
    module = kernels('winograd', x)
    return module if module.pays(x, weight, dilation[0]) else None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None,
        geometry: Geometry, relu: bool, packed: dict[str, Tensor] | None,
    ) -> Tensor:  # fmt: skip
        ctx.geometry, ctx.winograd = geometry, _winograd(x, weight, geometry)
        form, onednn = 'winograd' if ctx.winograd else 'onednn', torch.ops.mkldnn
        settings = geometry.padding, geometry.stride, geometry.dilation, geometry.groups
        if packed is not None and form in packed:
            ready = packed[form]
        elif ctx.winograd:
            ready = ctx.winograd.transform_weight(weight, keep=packed is not None).mT
            ready = ready if packed is None else ready.contiguous()
        else:
            ready = weight if packed is None else onednn._reorder_convolution_weight(weight, *settings, x.shape)
        if packed is not None:
            packed[form] = ready
        # oneDNN's ReLU turns NaN into zero, which in training would hide a divergence from the loss.
        late = relu and not ctx.winograd and any(ctx.needs_input_grad)
        activation = 'relu' if relu and not late else None
        if ctx.winograd:
            if residual is not None and residual.shape != (len(x), len(weight), *x.shape[2:]):
                raise ValueError(f'a residual of shape {tuple(residual.shape)} does not fit the output')
            out = ctx.winograd.convolve(x, ready, geometry.dilation[0], bias, residual, relu)
        elif residual is not None and residual.is_contiguous():  # It has both layouts, which PyTorch 2.10 mistakes.
            out = onednn._convolution_pointwise(x, ready, bias, *settings, 'none', [], '').add_(residual)
            late = relu
        elif residual is None:
            out = onednn._convolution_pointwise(x, ready, bias, *settings, activation or 'none', [], '')
        else:
            out = onednn._convolution_pointwise.binary(
                x, residual, ready, bias, *settings, 'add', 1, activation, [], ''
            )
        out = out.relu_() if late else out
        ctx.save_for_backward(x, weight, out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (x, weight, out), geometry = ctx.saved_tensors, ctx.geometry
        for_x, for_weight, for_bias, for_residual = ctx.needs_input_grad[:4]
        grad = grad if out is None else torch.ops.aten.threshold_backward(grad, out, 0)
        grad, grad_x, grad_weight = grad.contiguous(memory_format=_LAST), None, None
        with torch.autocast('cpu', enabled=False):
            # Winograd's kernels can be neither differentiated (`create_graph`) nor watched (`FlopCounterMode`).
            if (winograd := ctx.winograd) and not torch.is_grad_enabled() and is_eager(grad):
                if for_x:
                    grad_x = winograd.convolve(grad, winograd.transform_weight(weight, flip=True), geometry.dilation[0])
                if for_weight:
                    grad_weight = winograd.weight_gradient(x, grad, geometry.dilation[0])
            else:
                if x.shape[3] == 1:  # In bfloat16, oneDNN then leaves part of a strided weight's gradient unwritten.
                    grad, x, weight = grad.float(), x.float(), weight.float()
                # A matrix product reads both maps as they lie; oneDNN's convolution would transpose one.
                pointwise = for_weight and weight.shape[2:] == (1, 1) and geometry == ((1, 1), (0, 0), (1, 1), 1)
                grad_x, grad_weight, _ = torch.ops.aten.convolution_backward(
                    grad, x, weight, None, *geometry[:3], False, [0, 0], geometry.groups,
                    [for_x, for_weight and not pointwise, False],
                )  # fmt: skip
                if pointwise:
                    grad_weight = product(_rows(grad).T, _rows(x)).view(len(weight), 1, 1, -1).movedim(-1, 1)
        grad_bias = _rows(grad).sum(0) if for_bias else None
        return grad_x, grad_weight, grad_bias, grad if for_residual else None, None, None, None


class _Finish(torch.autograd.Function):
    """Adds the bias and the residual to a convolution's result, and takes the ReLU, in place."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, bias: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
        kernels('folding', out).finish(out, bias, residual, relu)
        ctx.mark_dirty(out)
        ctx.save_for_backward(out if relu else None)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (out,), (_, for_bias, for_residual, _), grad_bias = ctx.saved_tensors, ctx.needs_input_grad, None
        if for_bias:
            grad, grad_bias = kernels('folding', grad).unfinish(grad.contiguous(memory_format=_LAST), out)
        elif out is not None:
            grad = torch.ops.aten.threshold_backward(grad, out, 0)
        return grad, grad_bias, grad if for_residual else None, None


def _rows(maps: Tensor) -> Tensor:
    return maps.movedim(1, -1).flatten(0, 2)
