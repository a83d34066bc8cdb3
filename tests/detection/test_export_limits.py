"""What export cannot hold gets one line that says where it is, and what to do."""

import pytest
import torch

from mmdet_regionlets import UserError
from mmdet_regionlets.deployment.detector import ExportedDetector
from mmdet_regionlets.deployment.graph import trace

from .detectors import detector


@pytest.mark.parametrize(
    ('change', 'advice'),
    [
        ({'roi_head': None}, 'with both an rpn_head and a roi_head'),
        ({'test_cfg.rcnn.nms': dict(type='soft_nms', iou_threshold=0.6)}, r'nms\.iou_threshold=0\.6$'),
        (
            {'roi_head': dict(type='DoubleHeadRoIHead', reg_roi_scale_factor=1.3)},
            r'roi_head\.bbox_roi_extractor uses it; use RoIAlignExtractor',
        ),
    ],
)
def test_the_advice_fits_the_model(change, advice):
    with pytest.raises(UserError, match=advice):
        ExportedDetector(detector('stock fpn', change).eval(), 0.3)


class BranchesOnAValue(torch.nn.Module):
    def forward(self, x):
        return x / 2 if x.max() > 1 else x


def test_a_module_that_cannot_be_traced_is_named_in_one_line(capsys):
    with pytest.raises(UserError, match=r'test_export_limits\.py, line \d+: .*data-dependent') as refusal:
        trace(torch.nn.Sequential(BranchesOnAValue()), (torch.ones(3),), (None,), ['x'], ['y'])
    assert '\n' not in str(refusal.value) and 'def forward' not in capsys.readouterr().err


class BranchesOnASize(torch.nn.Module):
    def __init__(self, condition):
        super().__init__()
        self.condition = condition

    def forward(self, images):
        cells = torch.nn.functional.max_pool2d(images, 8)
        return 2 * cells if self.condition(cells.shape[2]) else cells + 1


@pytest.mark.parametrize('condition', [lambda rows: rows > 40, lambda rows: rows < 60, lambda rows: rows % 2 == 0])
def test_a_branch_on_a_maps_size_is_refused(condition):
    axes = ({2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC},)
    with pytest.raises(UserError, match='branches on the size of a map'):
        trace(BranchesOnASize(condition), (torch.ones(1, 1, 352, 480),), axes, ['x'], ['y'], step=8)
