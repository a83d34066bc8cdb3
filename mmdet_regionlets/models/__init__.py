"""Modules for MMDetection's ``MODELS`` and ``TASK_UTILS`` registries."""

from ..compat import pretrained as pretrained
from .backbones.timm_trunk import JoinedTrunks, TimmTrunk
from .backbones.vgg import VGG16
from .bbox_heads.decoupled import DecoupledBBoxHead
from .bbox_heads.multi_kernel import MultiKernelBBoxHead
from .bbox_heads.trunk_head import TrunkBBoxHead
from .bbox_heads.trunks import FCTrunk, ResNetStageTrunk
from .dense_heads.dense_rpn import DenseRPNHead
from .dense_heads.first_maps_rpn import FirstMapsRPNHead
from .dense_heads.last_map_rpn import LastMapRPNHead
from .detectors.fixed_shape import FixedShapeFasterRCNN
from .layers.deformable_conv import DeformableConv
from .losses.shape_biased import ShapeBiasedSmoothL1Loss
from .necks.dilated import DilatedStageNeck
from .necks.trunk_pyramid import TrunkPyramid
from .roi_extractors.deformable import DeformableRoIExtractor
from .roi_extractors.gaussian import GaussianBankRoIExtractor, GaussianRoIExtractor
from .roi_extractors.regionlet import RegionletRoIExtractor
from .roi_extractors.roi_align import RoIAlignExtractor
from .roi_heads.decoupled import DecoupledRoIHead
from .roi_heads.edge import EdgeRoIHead
from .roi_heads.probed import ProbedRoIHead
from .roi_heads.two_pass import TwoPassRoIHead
from .task_modules.fitted_anchors import FittedAnchorGenerator

__all__ = [
    'VGG16',
    'DecoupledBBoxHead',
    'DecoupledRoIHead',
    'DeformableConv',
    'DeformableRoIExtractor',
    'DenseRPNHead',
    'DilatedStageNeck',
    'EdgeRoIHead',
    'FCTrunk',
    'FirstMapsRPNHead',
    'FittedAnchorGenerator',
    'FixedShapeFasterRCNN',
    'GaussianBankRoIExtractor',
    'GaussianRoIExtractor',
    'JoinedTrunks',
    'LastMapRPNHead',
    'MultiKernelBBoxHead',
    'ProbedRoIHead',
    'RegionletRoIExtractor',
    'ResNetStageTrunk',
    'RoIAlignExtractor',
    'ShapeBiasedSmoothL1Loss',
    'TimmTrunk',
    'TrunkBBoxHead',
    'TrunkPyramid',
    'TwoPassRoIHead',
]
