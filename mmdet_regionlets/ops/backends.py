"""Which kernels serve a tensor, and what keeps geometry exact and from waiting for a GPU."""

import importlib
import importlib.util
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

BACKENDS = {'cpu': 'cpu', **dict.fromkeys(['cuda', 'meta'] if importlib.util.find_spec('triton') else [], 'cuda')}
MOST_ROWS = 64  # Of a matrix that a Triton kernel holds whole: regionlets in a region, or bins in a row.


def backend(tensor: Tensor, rows: int = 1) -> str | None:
    """``'cpu'`` (numba), ``'cuda'`` (Triton), or None where the reference runs."""
    name = BACKENDS.get(tensor.device.type)
    return None if name == 'cuda' and rows > MOST_ROWS else name


@contextmanager
def references_only() -> Iterator[None]:
    """Use no kernel, so that a tracer sees standard operations."""
    before = dict(BACKENDS)
    BACKENDS.clear()
    try:
        yield
    finally:
        BACKENDS.update(before)


def kernels(name: str, tensor: Tensor) -> Any:
    """An operator's module in ``cpu/`` or ``cuda/``. numba and Triton are imported at their first use."""
    return importlib.import_module(f'.{backend(tensor)}.{name}', __package__)


def no_autocast(tensor: Tensor) -> AbstractContextManager:
    return nullcontext() if tensor.is_meta else torch.autocast(tensor.device.type, enabled=False)


def constant(values: Any, like: Tensor) -> Tensor:
    """``like.new_tensor(values)``, which on a GPU would wait for all queued work."""
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=True)


def longest(lengths: Tensor, bound: int) -> int:
    """A length for windows: the largest of ``lengths`` where reading it is free, or else a ``bound`` on them."""
    if backend(lengths) != 'cpu' or torch.compiler.is_compiling():
        return bound
    return max(int(lengths.max()), 1) if lengths.numel() else 1
