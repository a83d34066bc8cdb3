"""Proposals without anchors; the rules are in `detection.dense_rpn`."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...detection.dense_rpn import DenseRpn, DenseTraining
from ...detection.suppression import Suppression
from ...errors import UserError
from ..detectors import samples as padded

_FIRST_LOGIT = -4  # Nearly all cells are background.


@MODELS.register_module()
class DenseRPNHead(BaseModule):
    """One linear layer on each of the neck's first maps gives every cell a box and a score.

    Args:
        in_channels: Those of the maps.
        strides: Those of the maps that it reads.
        offsets: For each map, the centre of its first cell. By default it is half the stride.
        cells: How many cells learn each object.
        score_weight, box_weight: The weights of the two losses.
    """

    def __init__(
        self, in_channels: int, strides: Sequence[int], offsets: Sequence[float] | None = None, cells: int = 9,
        score_weight: float = 0.5, box_weight: float = 3.0, num_classes: int = 1, train_cfg: Any = None,
        test_cfg: Any = None, init_cfg: dict | None = None,
    ) -> None:  # fmt: skip
        super().__init__(init_cfg)
        if train_cfg:
            raise UserError('DenseRPNHead has no anchors to assign or sample; set model.train_cfg.rpn=None')
        if type(cells) is not int or cells < 1:
            raise UserError(f'cells must be a whole number from 1, not {cells!r}')
        self.strides, self.offsets = tuple(strides), tuple(offsets or (stride / 2 for stride in strides))
        if len(self.offsets) != len(self.strides):
            raise UserError(f'offsets needs one number for each of the strides {list(strides)}, not {offsets}')
        self.cells, self.score_weight, self.box_weight, self.test_cfg = cells, score_weight, box_weight, test_cfg
        layers = [nn.Linear(in_channels, 5) for _ in strides]
        for layer in layers:
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
            nn.init.constant_(layer.bias[:1], _FIRST_LOGIT)
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """For each level, a map of logits and one of distances."""
        maps = [layer(level.movedim(1, 3)).movedim(3, 1) for layer, level in zip(self.layers, x, strict=False)]
        return [level[:, :1] for level in maps], [level[:, 1:] for level in maps]

    def rules(self, proposal_cfg: Any) -> DenseRpn:
        nms = dict(proposal_cfg['nms'])
        if nms.pop('type', 'nms') != 'nms' or nms.keys() != {'iou_threshold'}:
            raise UserError(f'DenseRPNHead takes plain NMS with an iou_threshold, not {dict(proposal_cfg["nms"])}')
        if min(proposal_cfg['nms_pre'], proposal_cfg['max_per_img']) < 1 or proposal_cfg.get('min_bbox_size'):
            raise UserError("DenseRPNHead needs its proposals' nms_pre and max_per_img, and has no min_bbox_size")
        suppression = Suppression(nms['iou_threshold'], proposal_cfg['max_per_img'])
        training = DenseTraining(self.cells, self.score_weight, self.box_weight)
        return DenseRpn(self.strides, self.offsets, proposal_cfg['nms_pre'], suppression, training)

    def loss_and_predict(
        self, x: Sequence[Tensor], batch_data_samples: list[Any], proposal_cfg: Any = None
    ) -> tuple[dict[str, Tensor], list[InstanceData]]:
        """For MMDetection's own detectors, as is `predict`."""
        rules, like = self.rules(proposal_cfg or self.test_cfg), padded.geometry_type(x)
        frames = padded.frames_of(batch_data_samples, False, *like)
        cells = rules.scored(*self.forward(x), frames)
        losses = rules.training.losses(cells, frames, padded.truth_of(batch_data_samples, *like, few_shapes=False))
        return losses, padded.instances_of(rules.propose(cells, frames).as_detections(frames))

    def predict(self, x: Sequence[Tensor], batch_data_samples: list[Any], rescale: bool = False) -> list[InstanceData]:
        rules, frames = (
            self.rules(self.test_cfg),
            padded.frames_of(batch_data_samples, rescale, *padded.geometry_type(x)),
        )
        return padded.instances_of(rules.propose(rules.scored(*self.forward(x), frames), frames).as_detections(frames))
