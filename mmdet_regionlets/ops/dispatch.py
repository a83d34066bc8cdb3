"""Kernels as ``torch.library`` ops, which eager calls go around: dispatch takes longer than a GPU's kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .backends import is_eager, no_autocast


class Operator:
    """A function whose first argument is a tensor or a list of them. ``op`` is what tracers see."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.function = function
        self.op = torch.library.custom_op(f'mmdet_regionlets::{name}', function, mutates_args=())
        self.autograd: Any = None

    def __call__(self, first: Any, *rest: Any) -> Any:
        leading = first if isinstance(first, list) else [first]
        if not is_eager(leading[0]):
            return self.op(first, *rest)
        inputs = (each for each in (*leading, *rest) if isinstance(each, Tensor))
        if not (torch.is_grad_enabled() and any(each.requires_grad for each in inputs)):
            return self.function(first, *rest)
        return self.autograd.apply(len(first), *first, *rest) if self.autograd else self.op(first, *rest)

    def register_autograd(self, differentiate: Callable[..., tuple], save: Callable[..., None]) -> None:
        """As ``torch.library``'s, for an operator whose first argument is a list."""
        self.op.register_autograd(differentiate, setup_context=save)

        def forward(ctx: Any, count: int, *flat: Any) -> Any:
            inputs = list(flat[:count]), *flat[count:]
            save(ctx, inputs, output := self.function(*inputs))
            return output

        def backward(ctx: Any, *grads: Tensor | None) -> tuple:
            first, *rest = differentiate(ctx, *grads)
            return None, *first, *rest

        methods = dict(forward=staticmethod(forward), backward=staticmethod(backward))
        self.autograd = type('Kernel', (torch.autograd.Function,), methods)


def operator(name: str) -> Callable[[Callable[..., Any]], Operator]:
    return lambda function: Operator(name, function)


def reference_gradients(reference: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor) -> list[Any]:
    """The gradients of ``reference(*inputs)``, for a backward pass with ``create_graph``, which no kernel serves.

    They can be differentiated again. An input that needs no gradient gets None.
    """
    if not grad.numel():  # No RoIs. PyTorch cannot differentiate an empty lookup twice.
        return [grad.sum().to(tensor).expand_as(tensor) if tensor.requires_grad else None for tensor in inputs]
    # One input may have been computed from another. An alias of each receives only its own share of the gradient.
    aliases = [tensor.view_as(tensor) for tensor in inputs]
    learning = [alias for alias in aliases if alias.requires_grad]
    with no_autocast(grad):
        gradients = iter(torch.autograd.grad(reference(*aliases), learning, grad, create_graph=True, allow_unused=True))
    return [next(gradients) if alias.requires_grad else None for alias in aliases]
