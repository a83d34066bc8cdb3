"""The training loop that the RPN and the heads share."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.optim import build_optim_wrapper
from torch import Tensor, nn

from ..engine.hooks.progress import progress_bar
from ..errors import UserError, building

_WARM_UP = 200


class Machine(NamedTuple):
    device: torch.device
    amp: bool

    def autocast(self) -> AbstractContextManager:
        """bf16 on GPUs too, so that no loss needs scaling."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.amp)


def stack(maps: Sequence[Tensor]) -> Tensor:
    """``(H, W, C)`` maps as one channels-last batch, padded with zeros."""
    height, width = (max(each.shape[axis] for each in maps) for axis in (0, 1))
    padded = [nn.functional.pad(each, (0, 0, 0, width - each.shape[1], 0, height - each.shape[0])) for each in maps]
    return torch.stack(padded).movedim(3, 1)


def total(losses: dict[str, Any]) -> Tensor:
    terms = [value for key, value in losses.items() if 'loss' in key]
    return torch.stack([torch.stack(term).sum() if isinstance(term, list) else term for term in terms]).sum()


def fit(
    name: str, module: nn.Module, losses: Callable[[list[int]], dict[str, Any]],
    images: list[int], schedule: Any, seed: int, machine: Machine,
) -> None:  # fmt: skip
    """Train under a warm-up and a cosine."""
    random, size = np.random.default_rng(seed), schedule.batch_size
    orders = [random.permutation(images).tolist() for _ in range(schedule.epochs)]
    batches = [order[start : start + size] for order in orders for start in range(0, len(order), size)]
    with building('optimizer'):
        wrapper = build_optim_wrapper(module.train(), schedule.optim_wrapper)
    rates = [group['lr'] for group in wrapper.optimizer.param_groups]
    with progress_bar(name, len(batches), unit='step', leave=False) as bar:
        for step, batch in enumerate(batches):
            share = min(1, (step + 1) / min(_WARM_UP, len(batches) / 5)) * (1 + math.cos(math.pi * step / len(batches)))
            for group, rate in zip(wrapper.optimizer.param_groups, rates, strict=True):
                group['lr'] = rate * share / 2
            with machine.autocast():
                loss = total(losses(batch))
            if not loss.isfinite():
                raise UserError(f'{name}: the loss is not finite at step {step + 1}; lower the rate')
            wrapper.update_params(loss)
            bar.update()
    module.eval()
