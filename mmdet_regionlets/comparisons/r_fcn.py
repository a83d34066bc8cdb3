"""R-FCN (Dai et al., 2016) and Deformable R-FCN (Dai et al., 2017). Shapes are those of ``ops/position_sensitive``."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import BBoxHead, StandardRoIHead
from mmdet.registry import MODELS
from torch import Tensor, nn

from .. import ops
from ..errors import UserError
from ..models.roi_extractors.base import positive_pair
from ..ops.position_sensitive import deformable_ps_pool, ps_roi_align


@MODELS.register_module()
class RFCNHead(BBoxHead):
    """A 1x1 convolution gives each bin its class scores and box deltas. Each bin is pooled, and the bins vote.

    Takes the losses and the coder of ``BBoxHead``, and:

    Args:
        roi_feat_size: The grid of bins.
        featmap_stride: The stride of the first map, which is the one that it reads.
    """

    def __init__(
        self, in_channels: int, roi_feat_size: int | Sequence[int] = 7, featmap_stride: float = 16, **kwargs: Any
    ) -> None:
        super().__init__(in_channels=1, roi_feat_size=1, reg_class_agnostic=True, init_cfg=[], **kwargs)
        del self.fc_cls, self.fc_reg
        self.size, self.stride = positive_pair('roi_feat_size', roi_feat_size), featmap_stride
        self.in_channels, self.bins = in_channels, self.size[0] * self.size[1]
        self.values = nn.Conv2d(in_channels, self.bins * (self.num_classes + 1 + 4), 1)
        nn.init.normal_(self.values.weight, std=0.01)
        nn.init.zeros_(self.values.bias)  # type: ignore[arg-type]

    def maps(self, x: Tensor) -> tuple[Tensor, ...]:
        """All that does not depend on the RoIs."""
        if x.shape[1] != self.in_channels:
            raise UserError(f'{type(self).__name__} got {x.shape[1]} channels; set its in_channels to that')
        return (self.values(x),)

    def locate(self, feature_map: Tensor, rois: Tensor) -> tuple[ops.Sources, Tensor]:
        return ops.locate([feature_map], rois, [self.stride])

    def forward(self, maps: Sequence[Tensor], rois: Tensor) -> tuple[Tensor, Tensor]:
        votes = ps_roi_align(*self.locate(maps[0], rois), self.size).float().mean(1)
        return votes[:, :-4], votes[:, -4:]

    def loss(self, cls_score: Tensor, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        losses = super().loss(cls_score, *args, **kwargs)
        # Without RoIs the class loss must still depend on the scores, since DDP waits for every weight's gradient.
        return losses if len(cls_score) else dict(losses, loss_cls=cls_score.sum())


@MODELS.register_module()
class DeformableRFCNHead(RFCNHead):
    """Each bin moves, in one way for each class and in one for the box. The offsets are pooled from maps too.

    Args:
        gamma: Scales the offsets, which are in widths and heights of the box.
        sampling_ratio: Samples along a moved bin's side.
    """

    def __init__(self, *args: Any, gamma: float = 0.1, sampling_ratio: int = 4, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gamma, self.sampling_ratio = gamma, positive_pair('sampling_ratio', sampling_ratio)[0]
        self.offsets = nn.Conv2d(self.in_channels, self.bins * (self.num_classes + 2) * 2, 1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def maps(self, x: Tensor) -> tuple[Tensor, ...]:
        """Scores, deltas and offsets."""
        values = super().maps(x)[0].unflatten(1, (self.bins, -1))
        return values[:, :, :-4].flatten(1, 2), values[:, :, -4:].flatten(1, 2), self.offsets(x)

    def forward(self, maps: Sequence[Tensor], rois: Tensor) -> tuple[Tensor, Tensor]:
        offsets = self.gamma * ps_roi_align(*self.locate(maps[2], rois), self.size).float().unflatten(2, (-1, 2))
        scores, deltas = (
            deformable_ps_pool(*self.locate(own, rois), self.size, moves, self.sampling_ratio).float().mean(1)
            for own, moves in zip(maps[:2], offsets.split([self.num_classes + 1, 1], 2), strict=True)
        )
        return scores, deltas


@MODELS.register_module()
class RFCNRoIHead(StandardRoIHead):
    """Has no extractor: ``bbox_head`` makes its maps once for a batch, and pools them itself."""

    def init_bbox_head(self, bbox_roi_extractor: dict | None, bbox_head: dict) -> None:
        self.bbox_head = MODELS.build(bbox_head)
        if bbox_roi_extractor or not isinstance(self.bbox_head, RFCNHead):
            raise UserError('RFCNRoIHead takes no bbox_roi_extractor, and an RFCNHead, DeformableRFCNHead or DPFCNHead')

    def _bbox_forward(self, x: tuple[Tensor, ...], rois: Tensor) -> dict[str, Tensor]:
        return dict(zip(('cls_score', 'bbox_pred'), self.bbox_head(x, rois), strict=True))

    def forward(self, x: tuple[Tensor, ...], *args: Any, **kwargs: Any) -> tuple:
        return super().forward(self.bbox_head.maps(x[0]), *args, **kwargs)

    def loss(self, x: tuple[Tensor, ...], *args: Any, **kwargs: Any) -> dict:
        return super().loss(self.bbox_head.maps(x[0]), *args, **kwargs)

    def predict_bbox(self, x: tuple[Tensor, ...], *args: Any, **kwargs: Any) -> list:
        return super().predict_bbox(self.bbox_head.maps(x[0]), *args, **kwargs)
