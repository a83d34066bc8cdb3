"""Operators: tensors in, tensors out. Nothing here imports MMDetection."""

from . import flops as flops
from .deformable import deformable_conv, deformable_roi_pool
from .gaussian_pool import gaussian_bank_pool, gaussian_filters, gaussian_pool
from .nms import nms, soft_nms
from .regionlet_pool import regionlet_pool, regionlet_pool_reference
from .roi_align import roi_align
from .separable_pool import Windows, separable_pool, separable_pool_reference
from .sources import Sources, locate, to_cell_coordinates

__all__ = [
    'Sources',
    'Windows',
    'deformable_conv',
    'deformable_roi_pool',
    'gaussian_bank_pool',
    'gaussian_filters',
    'gaussian_pool',
    'locate',
    'nms',
    'regionlet_pool',
    'regionlet_pool_reference',
    'roi_align',
    'separable_pool',
    'separable_pool_reference',
    'soft_nms',
    'to_cell_coordinates',
]
