"""Faster R-CNN on the fixed-shape core of `detection`; see docs/detector.md."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmdet.models import DetDataPreprocessor, FasterRCNN
from mmdet.registry import MODELS
from mmengine.logging import print_log
from torch import Tensor

from ...detection import two_stage
from ...detection.structures import Detections, Frames, Proposals, Truth
from ...detection.two_stage import Rules
from ...errors import UserError
from ...runtime import graphs
from ...runtime.snapshot import is_replayable
from . import samples as padded
from .networks import networks_of, replace_roi_align
from .part_rules import Unserved
from .preprocessing import CanvasPreprocessor
from .rules import testing_rules, training_rules

Inputs = Tensor | Sequence[Tensor]
"""A batch of images, or the maps that the backbone gives for it."""


@MODELS.register_module()
class FixedShapeFasterRCNN(FasterRCNN):
    """``FasterRCNN`` with the same settings, weights and results, whose passes never wait for the device.

    A pass that the core cannot serve exactly takes MMDetection's path. With no ``roi_head`` it trains and runs its RPN
    alone, and with no ``rpn_head`` it reads each sample's ``proposals``.

    Args:
        cuda_graphs: Whether its passes are replayed as CUDA graphs on a GPU.
    """

    def __init__(self, *args: Any, cuda_graphs: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cuda_graphs = cuda_graphs
        self._reported: set[str] = set()
        # A subclass may expect its labels on the device.
        if type(self) is FixedShapeFasterRCNN and type(self.data_preprocessor) is DetDataPreprocessor:
            self.data_preprocessor.__class__ = CanvasPreprocessor
        if self.with_roi_head:
            replace_roi_align(self.roi_head)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """Every ``to``, ``cpu`` and ``half`` comes here. The graphs would keep the old weights in memory."""
        graphs.forget(self)
        return super()._apply(*args, **kwargs)

    def extract_feat(self, batch_inputs: Inputs) -> tuple[Tensor, ...]:
        maps = self.backbone(batch_inputs) if isinstance(batch_inputs, Tensor) else tuple(batch_inputs)
        return self.neck(maps) if self.with_neck else maps

    def padded_loss(
        self, rules: Rules, inputs: Inputs, frames: Frames, truth: Truth, proposals: Proposals | None = None
    ) -> dict[str, Tensor]:
        """The part of `loss` that is tensors alone."""
        maps = self.extract_feat(inputs)
        return two_stage.losses(networks_of(self, maps), rules, maps, frames, truth, proposals)

    def padded_predict(
        self, rules: Rules, inputs: Inputs, frames: Frames, proposals: Proposals | None = None
    ) -> Detections:
        """The part of `predict` that is tensors alone."""
        return two_stage.detect(networks_of(self), rules, self.extract_feat(inputs), frames, proposals)

    def loss(self, batch_inputs: Inputs, batch_data_samples: list[Any]) -> dict[str, Any]:
        self._require_proposals(batch_data_samples)
        if (rules := self._rules(functools.partial(training_rules, samples=batch_data_samples), 'Training')) is None:
            return super().loss(batch_inputs, _beside(batch_inputs, batch_data_samples))
        like = padded.geometry_type(batch_inputs)
        few_shapes = self._may_replay(batch_inputs) and not graphs.has_obstacle(self, self._parts)
        if few_shapes and isinstance(batch_inputs, Tensor):
            value = getattr(self.data_preprocessor, 'pad_value', 0)
            batch_inputs = padded.few_sizes(batch_inputs, value, getattr(self.data_preprocessor, 'pad_size_divisor', 1))
        frames = padded.frames_of(batch_data_samples, False, *like)
        truth = padded.truth_of(batch_data_samples, *like, few_shapes)
        proposals = (
            None if self.with_rpn else padded.proposals_of(_given_proposals(batch_data_samples), *like, few_shapes)
        )
        return self._run(self.padded_loss, rules, (batch_inputs, frames, truth, proposals), few_shapes)

    def predict(self, batch_inputs: Inputs, batch_data_samples: list[Any], rescale: bool = True) -> list[Any]:
        self._require_proposals(batch_data_samples)
        if (rules := self._rules(testing_rules, 'Prediction')) is None:
            found = super().predict(batch_inputs, _beside(batch_inputs, batch_data_samples), rescale)
            return self.add_pred_to_datasample(batch_data_samples, [each.pred_instances for each in found])
        like, proposals = padded.geometry_type(batch_inputs), None
        replays = self._may_replay(batch_inputs) and not torch.is_grad_enabled()
        if batch_data_samples[0].get('proposals') is not None:
            proposals = padded.proposals_of(_given_proposals(batch_data_samples), *like, replays)
        frames = padded.frames_of(batch_data_samples, rescale, *like)
        found = self._run(self.padded_predict, rules, (batch_inputs, frames, proposals), replays)
        return self.add_pred_to_datasample(batch_data_samples, padded.instances_of(found))

    def _forward(self, batch_inputs: Inputs, batch_data_samples: list[Any]) -> tuple:
        if not self.with_roi_head:
            return self.rpn_head(self.extract_feat(batch_inputs))
        return super()._forward(batch_inputs, batch_data_samples and _beside(batch_inputs, batch_data_samples))

    def _require_proposals(self, samples: list[Any]) -> None:
        if not self.with_rpn and any(each.get('proposals') is None for each in samples):
            raise UserError(
                'this detector has no rpn_head, so each sample needs proposals, as LoadProposals gives them'
            )

    def _rules(self, read: Callable[[Any], Rules], work: str) -> Rules | None:
        """Read at each pass, so that a setting changed on the built model counts."""
        try:
            return read(self)
        except Unserved as part:
            if not self.with_roi_head:  # MMDetection's FasterRCNN needs one.
                raise UserError(
                    f"without a roi_head, FixedShapeFasterRCNN does not serve {part}; use MMDetection's RPN detector"
                ) from part
            message = f"{work} takes MMDetection's slower path, as FixedShapeFasterRCNN does not serve {part}"
            if message not in self._reported:
                self._reported.add(message)
                print_log(message, 'current', logging.WARNING)
            return None

    @property
    def _parts(self) -> list[str]:
        """The submodules that a pass calls."""
        return [name for name in self._modules if name != 'data_preprocessor']

    def _may_replay(self, inputs: Inputs) -> bool:
        return self.cuda_graphs and graphs.is_ordinary(_first(inputs)) and is_replayable(self)

    def _run(self, function: Callable[..., Any], rules: Rules, arguments: tuple, replays: bool) -> Any:
        if not replays:
            return function(rules, *arguments)
        return graphs.replayed(self, self._parts, functools.partial(function, rules), arguments, rules)


def _first(inputs: Inputs) -> Tensor:
    return inputs if isinstance(inputs, Tensor) else inputs[0]


def _given_proposals(samples: list[Any]) -> list[Any]:
    return [each.proposals for each in samples]


def _beside(inputs: Inputs, samples: list[Any]) -> list[Any]:
    """The samples on the device of the inputs, where MMDetection's own path expects them."""
    return [each.to(_first(inputs).device) for each in samples]
