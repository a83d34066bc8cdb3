"""Detections and true boxes that a test lays out itself."""

import numpy as np
import torch

from mmdet_regionlets.evaluation.average_precision import ImageResult
from mmdet_regionlets.evaluation.voc_metric import VOCAPMetric

SPOTS = [np.array([x, y, x + 30.0, y + 30.0]) for y in range(5, 480, 40) for x in range(5, 640, 40)]
"""Boxes in an image of 640 x 480 that do not touch."""


def image_of(truth, found):
    """From pairs of (box, label) and triples of (box, label, score)."""
    boxes, true_boxes = (np.array([each[0] for each in rows], float).reshape(-1, 4) for rows in (found, truth))
    labels, true_labels = (np.array([each[1] for each in rows], int) for rows in (found, truth))
    scores = np.array([each[2] for each in found], np.float32)
    return ImageResult(boxes, scores, labels, true_boxes, true_labels, *np.zeros((2, len(truth)), bool))


def evaluate(images, classes, choose=False, paths=None):
    """The metric's result and its `Evaluation`, for image results or for data samples."""
    metric = VOCAPMetric()
    metric.dataset_meta, metric.chooses_threshold = dict(classes=classes), choose
    for index, image in enumerate(images):
        if isinstance(image, ImageResult):
            keys = 'bbox', 'bbox_label', 'ignore_flag', 'crowd'
            instances = [dict(zip(keys, row, strict=True)) for row in zip(*image[3:], strict=True)]
            found = dict(zip(('bboxes', 'scores', 'labels'), map(torch.tensor, image[:3]), strict=True))
            image = dict(voc_year=None, img_path=paths and str(paths[index]), instances=instances, pred_instances=found)
        metric.process(None, [image])
    return metric.evaluate(len(images)), metric.latest
