"""3x3 convolution of stride 1 by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications.

A 4x4 tile of the output is ``Aᵀ ((G w Gᵀ) * (Bᵀ x B)) A``, for a 6x6 tile ``x`` of the input. Summed over
channels, the middle is 36 matrix products, one for each *plane*. One kernel does all the transforms. With
dilation ``d``, the map is ``d²`` interleaved maps. Tensors are channels-last, and named ``(N, C, H, W)``.
"""

import functools
import threading
from collections.abc import Iterator

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..products import batched_product
from . import launch
from .launch import inlined, kernel, scratch
from .simd import LANES, full, if_greater, load, store

_POINTS = np.array([0, 5 / 8, -5 / 8, 3 / 2, -3 / 2])  # They lose fewer digits than the usual 0, ±1, ±2.
_CHUNK = 2**17  # Tiles times channels that are transformed at a time.
_buffers = threading.local()


def _evaluation(size: int) -> ndarray:
    """From a polynomial's ``size`` coefficients to its values at the points and at infinity."""
    return np.vstack([np.vander(_POINTS, size, increasing=True), np.eye(size)[-1]])


_A, _G, _BT = _evaluation(4), _evaluation(3), np.linalg.inv(_evaluation(6)).T


@inlined
def _read(source: ndarray, offset: int, c: int) -> object:
    return load(source, offset + c) if offset >= 0 else full(source, 0)


@inlined
def _multiply(matrix: ndarray, source: ndarray, reads: ndarray, target: ndarray, writes: ndarray, size: int) -> None:
    """``matrix`` times six cells of ``size`` channels. An offset of -1 reads zero, or writes nothing."""
    r0, r1, r2, r3, r4, r5 = reads[0], reads[1], reads[2], reads[3], reads[4], reads[5]
    for c in range(0, size, LANES):
        v0, v1, v2 = _read(source, r0, c), _read(source, r1, c), _read(source, r2, c)
        v3, v4, v5 = _read(source, r3, c), _read(source, r4, c), _read(source, r5, c)
        for i in range(6):
            if writes[i] >= 0:
                value = matrix[i, 0] * v0 + matrix[i, 1] * v1 + matrix[i, 2] * v2
                store(target, writes[i] + c, value + matrix[i, 3] * v3 + matrix[i, 4] * v4 + matrix[i, 5] * v5)


@kernel
def _transform(
    task: int, tasks: int, matrix: ndarray, side: int, inward: bool, cells: ndarray, corners: ndarray, dilation: int,
    planes: ndarray, bias: ndarray, residual: ndarray, relu: bool,
) -> None:  # fmt: skip
    """Between tiles of ``side`` cells, whose ``corners`` are (image, row, column), and ``planes``."""
    _, height, width, channels = cells.shape
    count = len(corners)
    middle = scratch(36 * channels, cells)
    on_map, in_planes, in_middle = (
        np.full((6, 6), -1),
        np.empty((6, 6), np.intp),
        np.arange(36).reshape(6, 6) * channels,
    )
    flat_cells, flat_planes = cells.reshape(-1), planes.reshape(-1)
    source, target = (flat_cells, flat_planes) if inward else (flat_planes, flat_cells)
    reads, writes = (on_map, in_planes) if inward else (in_planes, on_map)
    if inward:
        in_middle[:, side:] = -1
    else:
        in_middle[side:] = -1
    for t in range(count * task // tasks, count * (task + 1) // tasks):
        for i in range(6):
            for j in range(6):
                row, column = corners[t, 1] + i * dilation, corners[t, 2] + j * dilation
                inside = i < side and j < side and 0 <= row < height and 0 <= column < width
                on_map[i, j] = ((corners[t, 0] * height + row) * width + column) * channels if inside else -1
                in_planes[i, j] = ((6 * i + j) * count + t) * channels
        for j in range(side if inward else 6):
            _multiply(matrix, source, reads[:, j], middle, in_middle[:, j], channels)
        for i in range(6 if inward else side):
            _multiply(matrix, middle, in_middle[i], target, writes[i], channels)
            for j in range(side if bias.size else 0):
                for c in range(0, channels if on_map[i, j] >= 0 else 0, LANES):
                    at = on_map[i, j] + c
                    value = load(cells, at) + load(bias, c) + _read(residual, at if residual.size else -1, 0)
                    store(cells, at, if_greater(0, value, 0, value) if relu else value)


def _run(
    matrix: ndarray, maps: Tensor, corners: ndarray, dilation: int, planes: Tensor,
    inward: bool = True, bias: Tensor | None = None, residual: Tensor | None = None, relu: bool = False,
) -> Tensor:  # fmt: skip
    square = np.zeros((6, 6), np.float32)
    square[: matrix.shape[0], : matrix.shape[1]] = matrix
    cells, nothing = launch.to_cells(maps, planes), planes.new_empty(0)
    extras = nothing if bias is None else bias, nothing if residual is None else launch.to_cells(residual, planes)
    arguments = (
        square,
        min(matrix.shape),
        inward,
        cells,
        corners,
        dilation,
        planes,
        *(each.flatten() for each in extras),
    )
    launch.run(_transform, launch.task_count(len(corners)), *arguments, relu)
    return planes


def _planes(name: str, rows: int, channels: int) -> Tensor:
    """Memory that the thread keeps: a fresh block of this size costs more in page faults than to fill."""
    size = 36 * rows * channels
    if len(getattr(_buffers, name, ())) < size:
        with torch.inference_mode(False):
            setattr(_buffers, name, torch.empty(size, dtype=torch.float32, device='cpu'))
    return getattr(_buffers, name)[:size].view(36, rows, channels)


@functools.lru_cache(64)
def _corners(images: int, height: int, width: int, dilation: int) -> ndarray:
    rows, columns = (np.flatnonzero(np.arange(size) // dilation % 4 == 0) for size in (height, width))
    return np.stack(np.meshgrid(np.arange(images), rows, columns, indexing='ij'), -1).reshape(-1, 3)


def _chunks(x: Tensor, channels: int, dilation: int) -> Iterator[tuple[ndarray, ndarray]]:
    """The corners of some output tiles, and of their input tiles."""
    corners = _corners(len(x), *x.shape[2:], dilation)
    for part in np.array_split(corners, -(-len(corners) // max(_CHUNK // channels, 256))):
        yield part, part - [0, dilation, dilation]


def pays(x: Tensor, weight: Tensor, dilation: int) -> bool:
    """Whether the tiles are full enough and many enough, and the transformed weights small enough."""
    if any(size % LANES or size < 64 for size in weight.shape[:2]) or weight.shape[:2].numel() > 2**19:
        return False
    return 24 <= len(_corners(len(x), *x.shape[2:], dilation)) <= x[:, 0].numel() / 8


def transform_weight(weight: Tensor, keep: bool = False, flip: bool = False) -> Tensor:
    """``(36, C_out, C_in)``. Unless it is to ``keep``, the next call overwrites it."""
    planes = weight.new_empty(36, *weight.shape[:2]) if keep else _planes('weight', *weight.shape[:2])
    return _run(_G[:, ::-1] if flip else _G, weight, _corners(len(weight), 1, 1, 1), 1, planes)


def convolve(
    x: Tensor, planes: Tensor, dilation: int,
    bias: Tensor | None = None, residual: Tensor | None = None, relu: bool = False,
) -> Tensor:  # fmt: skip
    """``relu(conv(x) + bias + residual)``, padded to keep its size. ``planes`` is ``(36, C_in, C_out)``."""
    _, inputs, outputs = planes.shape
    out = torch.empty(len(x), outputs, *x.shape[2:], dtype=x.dtype, memory_format=torch.channels_last)
    bias = x.new_zeros(outputs) if bias is None and (relu or residual is not None) else bias
    for own, wider in _chunks(x, max(inputs, outputs), dilation):
        tiles = _run(_BT, x, wider, dilation, _planes('input', len(own), inputs))
        products = batched_product(tiles, planes, _planes('output', len(own), outputs))
        _run(_A.T, out, own, dilation, products, False, bias, residual, relu)
    return out


def weight_gradient(x: Tensor, grad: Tensor, dilation: int) -> Tensor:
    inputs, outputs = x.shape[1], grad.shape[1]
    sums = _planes('weight', outputs, inputs)
    for index, (own, wider) in enumerate(_chunks(x, max(inputs, outputs), dilation)):
        tiles = _run(_BT, x, wider, dilation, _planes('input', len(own), inputs))
        batched_product(_run(_A, grad, own, dilation, _planes('output', len(own), outputs)).mT, tiles, sums, index > 0)
    out = torch.empty(outputs, inputs, 3, 3, dtype=x.dtype, memory_format=torch.channels_last)
    _run(_G.T, out, _corners(outputs, 1, 1, 1), 1, sums, False)
    return out
