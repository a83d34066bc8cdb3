"""The registered metrics: the scores of a folder of labelled images, and the files for VOC's server."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from ..errors import UserError
from ..run_folder import SHOWN_SCORE
from .average_precision import Curve, ImageResult, precision_recall
from .coco_ap import coco_average_precision
from .summary import AT_THRESHOLD
from .threshold import best_threshold, counts_at


class Evaluation(NamedTuple):
    """What the metrics were computed from, which the plots and the report show."""

    classes: Sequence[str]
    paths: list[str]
    images: list[ImageResult]
    curves: list[Curve]
    """Of each class, at an IoU of 0.5."""
    min_score: float
    is_chosen: bool
    """Whether ``min_score`` was chosen on these images."""


def _detections(sample: dict) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found = sample['pred_instances']
    return found['bboxes'].float().cpu().numpy(), found['scores'].float().cpu().numpy(), found['labels'].cpu().numpy()


@METRICS.register_module()
class VOCAPMetric(BaseMetric):
    """The scores of boxes on a `DetectionFolderDataset`, from 0 to 1. docs/judging.md defines them.

    They are COCO's ``mAP``, Pascal VOC's ``mAP50`` and so on for ``iou_thrs``, and ``precision``, ``recall`` and
    ``F1`` of the detections that reach ``min_score``. Each class with objects has its own, such as ``AP50/<class>``.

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
        self.min_score = SHOWN_SCORE
        self.chooses_threshold = False
        """Whether the threshold with the best F1 takes the place of ``min_score``. Only validation turns this on."""
        self.latest: Evaluation | None = None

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
            about = sample['voc_year'], sample.get('img_path') or ''
            self.results.append((*about, *_detections(sample), boxes, labels, ignored, crowd))

    def compute_metrics(self, results: list[tuple]) -> dict[str, Any]:
        years, paths = ([result[column] for result in results] for column in (0, 1))
        images, classes = [ImageResult(*result[2:]) for result in results], self.dataset_meta['classes']
        eleven = all(year == 2007 for year in years) if self.eleven_points is None else self.eleven_points
        curves = {iou: precision_recall(images, len(classes), iou) for iou in {0.5, *self.iou_thrs}}
        chosen = best_threshold(curves[0.5]) if self.chooses_threshold else None
        min_score = self.min_score if chosen is None else chosen
        self.latest = Evaluation(classes, paths, images, curves[0.5], min_score, chosen is not None)

        present = [label for label, curve in enumerate(curves[0.5]) if curve.objects]
        columns = {'AP': coco_average_precision(images, len(classes))[present].mean(1).tolist()}
        for iou in self.iou_thrs:
            columns[f'AP{round(iou * 100)}'] = [curves[iou][label].average(eleven) for label in present]
        metrics: dict[str, Any] = {f'm{name}': float(np.mean(column or [0])) for name, column in columns.items()}
        metrics['AP_method'] = '11 points' if eleven else 'area'
        metrics |= {**counts_at(curves[0.5], min_score).figures(), 'min_score': min_score}
        rates = [counts_at([curves[0.5][label]], min_score).figures() for label in present]
        columns |= {name: [each[name] for each in rates] for name in AT_THRESHOLD}
        for name, column in columns.items():
            metrics |= {f'{name}/{classes[label]}': value for label, value in zip(present, column, strict=True)}
        return metrics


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
