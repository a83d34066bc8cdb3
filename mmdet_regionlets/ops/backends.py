"""Which kernels serve a tensor, and what keeps geometry exact and from waiting for a GPU."""

import functools
import importlib
import importlib.util
import os
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from ..paths import cache_folder, can_write


def _triton_devices() -> list[str]:
    """At its first launch on a GPU, Triton builds a module of its own from C."""
    if not importlib.util.find_spec('triton'):
        return []
    compiler = os.environ.get('CC') or shutil.which('gcc') or shutil.which('clang')
    headers = Path(sysconfig.get_config_var('INCLUDEPY') or '', 'Python.h').exists()
    return ['cuda', 'meta'] if compiler and headers else ['meta']


BACKENDS = {'cpu': 'cpu', **dict.fromkeys(_triton_devices(), 'cuda')}
MOST_ROWS = 64  # Regionlets in a region, which a Triton kernel holds whole.
OLDEST_GPU = (7, 0)  # The backward kernels' relaxed atomics need this compute capability.


def backend(tensor: Tensor, rows: int = 1) -> str | None:
    """``'cpu'`` (numba), ``'cuda'`` (Triton), or None where the reference runs."""
    name = BACKENDS.get(tensor.device.type)
    if is_transformed() or (name == 'cuda' and (rows > MOST_ROWS or _is_on_old_gpu(tensor))):
        return None
    return name


def _is_on_old_gpu(tensor: Tensor) -> bool:
    if not tensor.is_cuda:
        return False
    # A compiler warns of a cache, and folds the plain call into a constant.
    return _is_old(tensor.device) if torch.compiler.is_compiling() else _is_old_cached(tensor.device)


def _is_old(gpu: torch.device) -> bool:
    return torch.cuda.is_available() and torch.cuda.get_device_capability(gpu) < OLDEST_GPU


_is_old_cached = functools.cache(_is_old)


def is_transformed() -> bool:
    """Whether a transform of ``torch.func`` or forward-mode differentiation is active. No kernel has rules for them."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


@contextmanager
def references_only() -> Iterator[None]:
    """Use no kernel: every operator runs its reference in plain PyTorch."""
    before = dict(BACKENDS)
    BACKENDS.clear()
    try:
        yield
    finally:
        BACKENDS.update(before)


@functools.cache
def _module(folder: str, name: str) -> Any:
    if folder == 'cuda':
        from triton import knobs

        if not can_write(knobs.cache.dir):
            knobs.cache.dir = str(cache_folder('triton'))
    return importlib.import_module(f'.{folder}.{name}', __package__)


def kernels(name: str, tensor: Tensor) -> Any:
    """An operator's module in ``cpu/`` or ``cuda/``. numba and Triton are imported at their first use."""
    return _module(BACKENDS[tensor.device.type], name)


def is_eager(tensor: Tensor) -> bool:
    """Whether the tensor has values, and no compiler, tracer or transform follows what is done with it."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or is_in_torch_dispatch_mode() or is_transformed():
        return False
    return type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_meta


_recording: ContextVar[bool] = ContextVar('recording', default=False)


@contextmanager
def recording() -> Iterator[None]:
    """Within this, work is prepared for a CUDA graph."""
    token = _recording.set(True)
    try:
        yield
    finally:
        _recording.reset(token)


def is_recorded(tensor: Tensor) -> bool:
    """Whether only the GPU's time counts. Elsewhere a small Triton kernel takes longer to launch than it saves."""
    return _recording.get() and backend(tensor) == 'cuda'


def fuses_geometry(tensor: Tensor) -> bool:
    """Whether ``cuda/geometry.py`` serves. A compiler gets PyTorch's operations, and fuses them itself."""
    return is_eager(tensor) and backend(tensor) == 'cuda'


def no_autocast(tensor: Tensor) -> AbstractContextManager:
    on = not tensor.is_meta and torch.is_autocast_enabled(tensor.device.type)
    return torch.autocast(tensor.device.type, enabled=False) if on else nullcontext()


def constant(values: Any, like: Tensor) -> Tensor:
    """``like.new_tensor(values)``, which on a GPU would wait for all queued work."""
    if is_eager(like) and is_recorded(like):  # A graph cannot copy from the host's passing memory.
        return numbers(*(tuple(row) if isinstance(row, list) else row for row in values), like)
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=True)


def table(values: Callable[..., Any]) -> Callable[..., Tensor]:
    """Turns ``values(*settings)`` into ``f(*settings, like)``: a `constant` that is made once. Never write to it."""

    @functools.cache  # Never freed, since a CUDA graph may read it.
    def kept(settings: tuple, dtype: torch.dtype, device: torch.device) -> Tensor:
        with torch.inference_mode(False):
            return torch.tensor(values(*settings), dtype=dtype, device=device)  # Waits, so any stream may read it.

    def tensor(*arguments: Any) -> Tensor:
        settings, like = arguments[:-1], arguments[-1]
        return kept(settings, like.dtype, like.device) if is_eager(like) else constant(values(*settings), like)

    return tensor


@table
def numbers(*values: Any) -> Any:
    """Numbers, or tuples of them, that do not depend on the input."""
    return values


def longest(lengths: Tensor, bound: int) -> int:
    """A length for windows: the largest of ``lengths`` where reading it is free, or else a ``bound`` on them."""
    if torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export():  # There, a shape may depend on values.
        length: Any = lengths.max().long().clamp(min=1).item()
        torch._check(length > 0)
        return length
    if backend(lengths) != 'cpu' or torch.compiler.is_compiling():
        return bound
    return max(int(lengths.max()), 1) if lengths.numel() else 1
