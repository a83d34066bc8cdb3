from typing import Any

from mmdet.models import StandardRoIHead
from mmdet.registry import MODELS
from torch import Tensor

from ...errors import UserError


def pooled_size(extractor: Any) -> tuple[int, int]:
    """The output size of one of this package's extractors, or of one of MMDetection's."""
    return (extractor.roi_layers[0] if hasattr(extractor, 'roi_layers') else extractor).output_size


@MODELS.register_module()
class DecoupledRoIHead(StandardRoIHead):
    """Classification and regression, each from its own extractor. ``bbox_head`` is a `DecoupledBBoxHead`.

    Args:
        bbox_roi_extractor: Feeds regression.
        cls_roi_extractor: Feeds classification. By default a second one built from ``bbox_roi_extractor``.
    """

    def __init__(
        self, bbox_roi_extractor: dict, bbox_head: dict, cls_roi_extractor: dict | None = None, **kwargs: Any
    ) -> None:
        if kwargs.get('shared_head'):
            raise UserError('DecoupledRoIHead shares no head between its branches; use bbox_head.trunk')
        super().__init__(bbox_roi_extractor=(bbox_roi_extractor, cls_roi_extractor), bbox_head=bbox_head, **kwargs)

    def init_bbox_head(self, extractors: tuple[dict, dict | None], bbox_head: dict) -> None:
        regression, classification = extractors
        self.bbox_roi_extractor = MODELS.build(regression)
        self.cls_roi_extractor = MODELS.build(classification or regression)
        sizes = pooled_size(self.bbox_roi_extractor), pooled_size(self.cls_roi_extractor)
        self.bbox_head = MODELS.build({**bbox_head, 'roi_feat_size': sizes[0], 'cls_roi_feat_size': sizes[1]})

    def _bbox_forward(self, x: tuple[Tensor, ...], rois: Tensor) -> dict[str, Tensor]:
        cls_feats = self.cls_roi_extractor(x[: self.cls_roi_extractor.num_inputs], rois)
        bbox_feats = self.bbox_roi_extractor(x[: self.bbox_roi_extractor.num_inputs], rois)
        cls_score, bbox_pred = self.bbox_head(cls_feats, bbox_feats)
        return dict(cls_score=cls_score, bbox_pred=bbox_pred, bbox_feats=bbox_feats)
