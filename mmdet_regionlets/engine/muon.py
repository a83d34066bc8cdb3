"""The optimizer of the recipes on a foundation trunk. ``torch.optim.Muon`` takes neither convolutions nor biases."""

from collections.abc import Callable
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor

from ..compat.cpu_amp import has_bfloat16

# Odd polynomials of degree five. Applied in turn, they take every singular value from 0.005 to 1 to about 1.
_POLYNOMIALS = (
    (8.2051, -22.9019, 16.4607),
    (4.0669, -2.8612, 0.5184),
    (3.9096, -2.8234, 0.5250),
    (3.2856, -2.4153, 0.4853),
)
_LEAST_SIDE = 32


def is_hidden(weight: Tensor) -> bool:
    """Whether it is that of a linear layer or a convolution with many inputs and many outputs."""
    return weight.ndim in (2, 4) and min(len(weight), weight[0].numel()) >= _LEAST_SIDE


def orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly ``U Vᵀ``, where ``matrix`` is ``U S Vᵀ``."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    halves = has_bfloat16() if matrix.is_cpu else matrix.is_cuda and torch.cuda.is_bf16_supported(False)
    x = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if halves else torch.float32).contiguous()
    for linear, cubic, quintic in _POLYNOMIALS:
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024) for the weights of hidden layers, and AdamW for the rest.

    Muon gives every direction of a matrix's momentum a step of the same length, so rare directions learn as fast as
    common ones. It takes the linear layers and convolutions with at least 32 inputs and outputs, unless their group
    has ``muon=False``.

    Args:
        muon_gain: The root mean square of Muon's step, as a multiple of ``lr``.
    """

    def __init__(
        self, params: Any, lr: float, weight_decay: float = 0.0, betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8, muon_gain: float = 0.4, muon: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(
            params, dict(lr=lr, weight_decay=weight_decay, betas=betas, eps=eps, muon_gain=muon_gain, muon=muon)
        )

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group['params']:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state['momentum'] = torch.zeros_like(weight)
                state['momentum'].lerp_(weight.grad, 1 - group['betas'][0])
                weight.mul_(1 - group['lr'] * group['weight_decay'])
                update = _muon_step if group['muon'] and is_hidden(weight) else _adam_step
                update(weight, weight.grad, state, group)
        return loss


def _muon_step(weight: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    ahead = grad.lerp(state['momentum'], group['betas'][0]).movedim(1, -1)  # Channels last, as the weights are.
    with torch.autocast(weight.device.type, enabled=False):
        step = orthogonalised(ahead.flatten(1))
    length = group['lr'] * group['muon_gain'] * max(step.shape) ** 0.5
    weight.movedim(1, -1).sub_(step.reshape(ahead.shape), alpha=length)


def _adam_step(weight: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    if 'squares' not in state:
        state.update(squares=torch.zeros_like(weight), steps=0)
    state['steps'] += 1
    state['squares'].lerp_(grad.square(), 1 - group['betas'][1])
    first, second = (1 - beta ** state['steps'] for beta in group['betas'])
    spread = (state['squares'] / second).sqrt_().add_(group['eps'])
    weight.addcdiv_(state['momentum'], spread, value=-group['lr'] / first)
