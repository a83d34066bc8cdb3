"""Running numba kernels on PyTorch's own threads, over tensors laid out for `simd`.

numba's thread pool is not used: beside PyTorch's, whose workers spin between operations, the two
fight for the cores, and under GNU OpenMP it aborts in a forked DataLoader worker.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...paths import cache_folder
from .simd import LANES

_cached_kernel = numba.njit(nogil=True, cache=True, error_model='numpy')
inlined = numba.njit(forceinline=True, error_model='numpy')

# Part of PyTorch's stable C interface since 2.10: torch/csrc/stable/c/shim.h.
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_parallel_for = ctypes.CDLL('torch_cpu' if sys.platform == 'win32' else torch._C.__file__).torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, _Callback, ctypes.c_void_p]


def kernel(function: Callable[..., Any]) -> Any:
    """``function``, compiled at its first use and cached on disk."""
    try:
        return _cached_kernel(function)
    except RuntimeError:  # numba can write neither beside the source nor in the home folder.
        with patch.object(numba.config, 'CACHE_DIR', str(cache_folder('numba'))):
            return _cached_kernel(function)


def run(function: Callable[..., None], tasks: int, *args: Any) -> None:
    """Call ``function(task, tasks, *args)`` for each task, in parallel. Tensors arrive as arrays."""
    arrays = [arg.detach().numpy() if isinstance(arg, Tensor) else arg for arg in args]
    finished: list[int] = []
    errors: list[BaseException] = []

    def work(begin: int, end: int, _: object) -> None:
        try:
            for task in range(begin, end):
                function(task, tasks, *arrays)
                finished.append(task)
        except BaseException as error:  # It cannot cross the C frame; raised again below.
            errors.append(error)

    _parallel_for(0, tasks, 1, _Callback(work), None)
    if errors:
        raise errors[0]
    if len(finished) != tasks:  # ctypes drops a signal's exception that lands outside the `try`.
        raise KeyboardInterrupt


def task_count(items: int) -> int:
    return max(1, min(torch.get_num_threads(), items))


@inlined
def channel_share(task: int, tasks: int, channels: int) -> tuple[int, int]:
    """A task's channels. Backward kernels split by channel, so no two tasks write one gradient."""
    blocks = channels // LANES
    return blocks * task // tasks * LANES, blocks * (task + 1) // tasks * LANES


@inlined
def scratch(size: int, like: np.ndarray) -> np.ndarray:
    """Zeros that start on a cache line."""
    memory = np.zeros(size + LANES, like.dtype)
    start = (-np.intp(memory.ctypes.data) % 64) // memory.itemsize
    return memory[start : start + size]


def padded(channels: int) -> int:
    return channels + -channels % LANES


def pad_lanes(tensor: Tensor) -> Tensor:
    """Contiguous, with the last axis padded to whole vectors. No copy where it already is."""
    missing = -tensor.shape[-1] % LANES
    return (F.pad(tensor, (0, missing)) if missing else tensor).contiguous()


def to_cells(feature_map: Tensor, like: Tensor) -> Tensor:
    """``(N, C, H, W)`` as the kernels read it: ``(N, H, W, padded C)``, in the dtype of ``like``."""
    return pad_lanes(feature_map.permute(0, 2, 3, 1).to(like.dtype))


def crop_lanes(tensor: Tensor, feature_map: Tensor) -> Tensor:
    """Back to the channels and the dtype of ``feature_map``."""
    return tensor[..., : feature_map.shape[1]].to(feature_map.dtype).contiguous()


def zero_cells(feature_map: Tensor, like: Tensor) -> Tensor:
    images, channels, height, width = feature_map.shape
    return like.new_zeros(images, height, width, padded(channels))


def rois_by_level(maps: Sequence[Tensor], levels: Tensor, images: Tensor) -> Iterator[tuple[int, np.ndarray]]:
    """Each level in use, with its RoIs' indices. Checks the indices that the kernels trust."""
    level, image = levels.numpy(), images.numpy()
    if len(level) and not 0 <= level.min() <= level.max() < len(maps):
        raise IndexError(f'RoIs name levels {level.min()} to {level.max()}, but there are {len(maps)} maps')
    if len(image) and not 0 <= image.min() <= image.max() < len(maps[0]):
        raise IndexError(f'RoIs name images {image.min()} to {image.max()}, but the batch has {len(maps[0])}')
    for index in range(len(maps)):
        if len(rois := np.flatnonzero(level == index)):
            yield index, rois
