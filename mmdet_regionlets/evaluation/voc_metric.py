import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from ..errors import UserError
from .average_precision import ImageResult, precision_recall


def _detections(sample: dict) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found = sample['pred_instances']
    return found['bboxes'].float().cpu().numpy(), found['scores'].float().cpu().numpy(), found['labels'].cpu().numpy()


@METRICS.register_module()
class VOCAPMetric(BaseMetric):
    """Pascal VOC's AP for `DetectionFolderDataset`: ``mAP50``, ``AP50/<class>`` and so on, from 0 to 1.

    Classes without objects are left out of the mean.

    Args:
        eleven_points: By default true for VOC2007's own files; otherwise AP is the area under the
            curve. ``AP_method`` in the result names the choice.
    """

    default_prefix = ''

    def __init__(
        self, iou_thrs: Sequence[float] = (0.5, 0.7), eleven_points: bool | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.iou_thrs, self.eleven_points = iou_thrs, eleven_points
        self.images: list[ImageResult] = []
        """The latest evaluation, kept for plots."""

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            if 'voc_year' not in sample:
                raise UserError('VOCAPMetric needs a DetectionFolderDataset with test_mode=True')
            truth = sample['instances']
            boxes = np.array([instance['bbox'] for instance in truth], float).reshape(-1, 4)
            labels, ignored, crowd = (
                np.array([instance[key] for instance in truth], dtype)
                for key, dtype in (('bbox_label', int), ('ignore_flag', bool), ('crowd', bool))
            )
            self.results.append((sample['voc_year'], *_detections(sample), boxes, labels, ignored, crowd))

    def compute_metrics(self, results: list[tuple]) -> dict[str, Any]:
        self.images = [ImageResult(*result[1:]) for result in results]
        classes = self.dataset_meta['classes']
        eleven = all(result[0] == 2007 for result in results) if self.eleven_points is None else self.eleven_points
        means, by_class = {}, {}
        for threshold in self.iou_thrs:
            name = f'AP{round(threshold * 100)}'
            curves = zip(classes, precision_recall(self.images, len(classes), threshold), strict=True)
            scores = {f'{name}/{label}': curve.average(eleven) for label, curve in curves if curve.objects}
            means[f'm{name}'] = float(np.mean(list(scores.values()))) if scores else 0.0
            by_class.update(scores)
        return {**means, 'AP_method': '11 points' if eleven else 'area', **by_class}


@METRICS.register_module()
class VOCSubmission(BaseMetric):
    """Writes the files that the VOC2012 evaluation server takes, and their archive ``<outfile_prefix>.tar.gz``.

    Args:
        competition: ``comp4`` for a detector that used other data, such as ImageNet; else ``comp3``.
    """

    default_prefix = ''

    def __init__(self, outfile_prefix: str = 'submission', competition: str = 'comp4', **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.outfile_prefix, self.competition = outfile_prefix, competition

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results += [(Path(sample['img_path']).stem, *_detections(sample)) for sample in data_samples]

    def compute_metrics(self, results: list[tuple]) -> dict[str, Any]:
        lines: list[list[str]] = [[] for _ in self.dataset_meta['classes']]
        for image, boxes, scores, labels in results:
            for (x1, y1, x2, y2), score, label in zip(boxes, scores, labels, strict=True):
                lines[label].append(f'{image} {score:.6f} {x1 + 1:.1f} {y1 + 1:.1f} {x2:.1f} {y2:.1f}\n')
        folder = Path(self.outfile_prefix, 'results', 'VOC2012', 'Main')
        folder.mkdir(parents=True, exist_ok=True)
        for name, own in zip(self.dataset_meta['classes'], lines, strict=True):
            (folder / f'{self.competition}_det_test_{name}.txt').write_text(''.join(own), encoding='utf-8')
        return {'submission': shutil.make_archive(self.outfile_prefix, 'gztar', self.outfile_prefix, 'results')}
