"""The file of proposals that the RPN's run writes and the heads' runs read.

It has each image's ``(N, 4)`` boxes, best first, in pixels of the original image, under a hash of the image's bytes.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import METRICS, TRANSFORMS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.evaluator import BaseMetric
from safetensors.numpy import load_file, save_file

from ..annotations import Record
from ..paths import digest, replacing


@METRICS.register_module()
class StudyProposalWriter(BaseMetric):
    default_prefix = ''

    def __init__(self, file: str) -> None:
        super().__init__()
        self.file = file

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            self.results.append((digest(sample['img_path']), sample['pred_instances']['bboxes'].float().clone()))

    def compute_metrics(self, results: list[tuple]) -> dict[str, Any]:
        with replacing(self.file) as partial:
            save_file({name: boxes.cpu().contiguous().numpy() for name, boxes in results}, partial)
        return dict(proposals=float(np.mean([len(boxes) for _, boxes in results])))


@TRANSFORMS.register_module()
class LoadStudyProposals(BaseTransform):
    """After ``Resize``, adds the image's first ``count`` proposals, or all."""

    def __init__(self, file: str, count: int | None = None) -> None:
        self.boxes, self.count = load_file(file), count

    def __deepcopy__(self, memo: dict) -> 'LoadStudyProposals':
        return self  # It never changes, and holds the boxes of every image.

    def transform(self, results: dict) -> dict:
        boxes = self.boxes[digest(results['img_path'])][: self.count]
        results['proposals'] = boxes * np.tile(results['scale_factor'], 2).astype(np.float32)
        results['proposals_scores'] = np.ones(len(boxes), np.float32)
        return results


def recall(file: Path, records: Sequence[Record], count: int) -> float:
    """The share of objects that one of their image's first ``count`` proposals covers at IoU 0.5."""
    proposals, found = load_file(file), []
    for record in records:
        truth = torch.tensor([box.corners for box in record.boxes if not (box.crowd or box.difficult)]).view(-1, 4)
        overlaps = bbox_overlaps(truth.float(), torch.tensor(proposals[digest(record.image)][:count]))
        found += (overlaps >= 0.5).any(1).tolist()
    return float(np.mean(found)) if found else 0.0
