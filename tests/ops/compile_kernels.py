"""Compile, with no GPU, what the operators would launch. Prints each kernel's shared memory and code size."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from mmdet_regionlets import ops
from mmdet_regionlets.ops import backends
from mmdet_regionlets.ops.convolution import Geometry, convolve
from mmdet_regionlets.ops.folding import Norm, fold_at_once
from mmdet_regionlets.ops.position_sensitive import ps_roi_align
from mmdet_regionlets.ops.roi_align import align_windows


class Driver:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget('cuda', int(sys.argv[1]), 32)


def only_compile(self, *args, stock=triton.JITFunction.run, **kwargs):
    kernel = stock(self, *args, **{**kwargs, 'warmup': True})
    print(kernel.name, kernel.metadata.shared, len(kernel.asm['cubin']))


def main():
    triton.runtime.driver.set_active(Driver())
    triton.JITFunction.run = only_compile
    backends.BACKENDS['cpu'] = 'cuda'
    first, boxes = torch.zeros(2, dtype=torch.long), torch.rand(2, 4)
    for dtype, gate, pool, count, deterministic in [
        (torch.float32, 'spatial', 'max', 16, False),
        (torch.float16, 'channel', 'avg', 9, False),
        (torch.bfloat16, None, 'avg', 1, True),
    ]:
        torch.use_deterministic_algorithms(deterministic)
        sources = ops.Sources([torch.zeros(1, 256, 5, 6, dtype=dtype, requires_grad=True)], first, first)
        width = count if gate == 'spatial' else 256
        layer = (torch.zeros(width, width), torch.zeros(width)) if gate else (None, None)
        ops.regionlet_pool(sources, torch.zeros(2, 16, count, 2), gate, *layer, pool).sum().backward()
        axis = ops.Windows(first.expand(7, 2).T, torch.zeros(2, 4, 7, 9, requires_grad=gate != 'spatial'))
        ops.separable_pool(sources, axis, axis).sum().backward()
        ops.roi_align(sources, boxes, (7, 7)).sum().backward()
        ops.locate(sources.maps * 2, torch.zeros(2, 5, dtype=dtype), [8, 16])
    ps_roi_align(sources, boxes, (2, 2)).sum().backward()
    align_windows(sources, boxes, (7, 7), 2)
    ops.gaussian_pool(sources, boxes, (7, 7), (1, 1), True)
    for dtype, bias in [(torch.float32, None), (torch.float16, torch.zeros(16, requires_grad=True))]:
        weight = torch.zeros(16, 16, 3, 3, requires_grad=True)
        folded, shift = fold_at_once(weight, bias, Norm(*torch.ones(4, 16)), 1e-5, dtype)
        x = torch.zeros(1, 16, 4, 4, dtype=dtype)
        with backends.recording():
            convolve(
                x, folded, shift, Geometry((1, 1), (1, 1), (1, 1), 1), None if bias is None else x, True
            ).sum().backward()
    ops.nms(boxes, boxes[:, 0], 0.5)
    ops.soft_nms(boxes, boxes[:, 0], 0.5, 0.5, 0.1, 'gaussian')


if __name__ == '__main__':
    main()
