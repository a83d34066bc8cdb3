"""COCO's mAP against pycocotools, and the figures at a threshold against counting."""

import contextlib
import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmdet_regionlets.datasets.folder import DetectionFolderDataset
from mmdet_regionlets.evaluation.average_precision import ImageResult, precision_recall
from mmdet_regionlets.evaluation.coco_ap import coco_average_precision, detection_limit
from mmdet_regionlets.evaluation.summary import class_table, headline, history_lines
from mmdet_regionlets.evaluation.threshold import best_threshold, counts_at

from .results import SPOTS, evaluate, image_of


def xywh(box):
    x1, y1, x2, y2 = map(float, box)
    return [x1, y1, x2 - x1, y2 - y1]


def reference(coco, found, limit=100):
    """pycocotools' AP by (class, IoU), and its evaluation."""
    with contextlib.redirect_stdout(io.StringIO()):
        coco.dataset.setdefault('info', {})
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(found), 'bbox')
        evaluation.params.maxDets = [1, 10, limit]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    precisions = evaluation.eval['precision'][:, :, :, 0, -1].mean(1).T
    return np.where(precisions < 0, np.nan, precisions), evaluation


def reference_of(images, classes, limit=100):
    truth, found = [], []
    for n, image in enumerate(images):
        for box, label, ignored, crowd in zip(*image[3:], strict=True):
            area = 1e11 if ignored and not crowd else 1  # Its one way to ignore an object that is no crowd.
            about = dict(iscrowd=int(crowd), area=area, id=len(truth) + 1)
            truth.append(dict(image_id=n, bbox=xywh(box), category_id=int(label), **about))
        for box, score, label in zip(*image[:3], strict=True):
            found.append(dict(image_id=n, bbox=xywh(box), category_id=int(label), score=float(score)))
    coco = COCO()
    coco.dataset = dict(annotations=truth, images=[dict(id=n) for n in range(len(images))])
    coco.dataset['categories'] = [dict(id=label) for label in range(classes)]
    return reference(coco, found, limit)[0]


def crowded_image(rng):
    """Boxes on a coarse grid and few different scores, so that ties and IoUs right on a threshold are common."""
    count, detections = rng.integers(0, 9), rng.integers(0, 25)

    def boxes(count):
        corner = rng.integers(0, 4, (count, 2))
        return np.hstack([corner, corner + rng.integers(7, 11, (count, 2))]).astype(float)

    ignored = rng.random(count) < 0.3
    found = boxes(detections), rng.integers(1, 8, detections) / 8, rng.integers(3, size=detections)
    return ImageResult(*found, boxes(count), rng.integers(2, size=count), ignored, ignored & (rng.random(count) < 0.5))


@given(st.integers(0, 9999))
def test_map_equals_pycocotools_with_ties_crowds_and_difficult_objects(seed):
    rng = np.random.default_rng(seed)
    images = [crowded_image(rng) for _ in range(8)]
    np.testing.assert_allclose(coco_average_precision(images, 3), reference_of(images, 3), atol=1e-12)


def test_map_equals_pycocotools_on_coco_mini(real_data):
    """pycocotools reads the file itself, and the metric gets its truth through this package's reader."""
    rng, root = np.random.default_rng(0), real_data / 'coco-mini'
    dataset = DetectionFolderDataset(root, split='val', test_mode=True)
    classes, coco = dataset.metainfo['classes'], COCO(root / 'annotations/instances_val2017.json')
    category = {each['name']: each['id'] for each in coco.cats.values()}
    image_ids = {each['file_name']: each['id'] for each in coco.imgs.values()}
    samples, found = [], []
    for info in map(dataset.get_data_info, range(len(dataset))):
        truth = info['instances'] or [dict(bbox=[0, 0, 50, 50], bbox_label=0)]
        picks = [truth[index] for index in rng.integers(len(truth), size=min(130, 20 * len(truth)))]
        boxes = np.array([each['bbox'] for each in picks])
        noise = rng.normal(0, rng.uniform(0.01, 0.2, (len(picks), 1)), boxes.shape).clip(-0.45, 0.45)
        boxes = (boxes + noise * np.tile(boxes[:, 2:] - boxes[:, :2], 2)).astype(np.float32)
        scores = (rng.random(len(picks)) ** 8 / (1 + 9 * abs(noise).sum(1))).astype(np.float32)
        labels = [each['bbox_label'] if rng.random() < 0.9 else int(rng.integers(len(classes))) for each in picks]
        detections = dict(bboxes=torch.tensor(boxes), scores=torch.tensor(scores), labels=torch.tensor(labels))
        samples.append(dict(info, pred_instances=detections))
        image_id = image_ids[info['img_path'].rpartition('/')[2]]
        for box, score, label in zip(boxes, scores.tolist(), labels, strict=True):
            found.append(dict(image_id=image_id, bbox=xywh(box), category_id=category[classes[label]], score=score))
    metrics, evaluation = evaluate(samples, classes)
    by_class, theirs = reference(coco, found)
    assert len(samples) == 50 and any(image.crowd.any() for image in evaluation.images)
    assert 0.2 < theirs.stats[0] < 0.8 and metrics['mAP'] == pytest.approx(theirs.stats[0], abs=1e-9)
    expected = {
        f'AP/{coco.cats[key]["name"]}': row.mean() for key, row in zip(sorted(coco.cats), by_class, strict=True)
    }
    expected = {key: value for key, value in expected.items() if not np.isnan(value)}
    assert {key: value for key, value in metrics.items() if key.startswith('AP/')} == pytest.approx(expected, abs=1e-9)


def test_u4_the_limit_is_cocos_until_an_image_is_dense():
    def image(objects, false_alarms):
        spots = SPOTS[: objects + false_alarms]
        return image_of([(spot, 0) for spot in spots[:objects]], [(spot, 0, 0.9) for spot in spots[::-1]])

    sparse, dense = image(30, 85), image(120, 0)  # Half of the sparse image's objects are found after its 100th box.
    assert (detection_limit([sparse]), detection_limit([sparse, dense])) == (100, 360)
    np.testing.assert_allclose(coco_average_precision([sparse], 1), reference_of([sparse], 1))
    assert coco_average_precision([dense], 1).mean() == 1 and reference_of([dense], 1).mean() < 0.85


@given(st.integers(0, 9999))
def test_no_threshold_has_a_better_f1_than_the_chosen(seed):
    rng = np.random.default_rng(seed)
    images = [crowded_image(rng) for _ in range(6)]
    images = [image._replace(scores=np.float32(image.scores + rng.choice([0, 1e-7, 1e-3]))) for image in images]

    def f1(threshold):  # Matches anew, with only the detections that are kept.
        curves = precision_recall([image.with_detections(image.scores >= threshold) for image in images], 3, 0.5)
        right, detections = sum(curve.hits.sum() for curve in curves), sum(len(curve.hits) for curve in curves)
        return 2 * right / (detections + sum(curve.objects for curve in curves))

    curves = precision_recall(images, 3, 0.5)
    best = max(map(f1, np.unique(np.concatenate([image.scores for image in images]))))
    chosen = best_threshold(curves)
    assert f1(chosen) == best == counts_at(curves, chosen).figures()['F1']


def test_the_figures_worked_out_on_paper():
    truth = [(SPOTS[0], 0), (SPOTS[1], 0), (SPOTS[2], 0), (SPOTS[3], 1)]
    found = [(SPOTS[0], 0, 0.9), (SPOTS[5], 2, 0.85), (SPOTS[1], 0, 0.8), (SPOTS[3], 1, 0.8), (SPOTS[6], 0, 0.4)]
    images, classes = [image_of(truth, found), image_of([], [])], ['cat', 'mAP loss', 'absent']
    chosen, fixed = evaluate(images, classes, choose=True)[0], evaluate(images, classes)[0]
    assert [chosen[key] for key in ('min_score', 'precision', 'recall', 'F1')] == [0.6, 0.75, 0.75, 0.75]
    assert [chosen[f'{key}/cat'] for key in ('precision', 'recall', 'F1')] == [1, 2 / 3, 0.8]
    assert [fixed[key] for key in ('min_score', 'precision', 'precision/cat')] == [0.3, 0.6, 2 / 3]
    assert headline(chosen) == (
        'mAP50 83.3, mAP70 83.3, mAP 83.2; precision 75.0, recall 75.0, F1 75.0 at scores from 0.6'
    )
    assert [line.split() for line in class_table(chosen, most=1)[1:]] == [
        ['66.7', '66.3', '100.0', '66.7', '80.0', 'cat'],
        ['and', '1', 'more,', 'with', 'a', 'higher', 'AP'],
    ]
    losses, scores = history_lines([dict(step=1, loss=2.0), dict(chosen, step=1, metrics=True)])
    assert losses == {'loss': [(1, 2.0)]} and list(scores) == ['mAP50', 'mAP70', 'mAP']


@pytest.mark.parametrize('image', [image_of([], []), image_of([(SPOTS[0], 0)], []), image_of([], [(SPOTS[0], 0, 1)])])
def test_with_nothing_right_no_threshold_is_chosen(image):
    metrics, evaluation = evaluate([image], ['cat'], choose=True)
    assert (metrics['mAP'], metrics['F1'], metrics['min_score'], evaluation.is_chosen) == (0, 0, 0.3, False)


def test_result_lines_name_eleven_points_and_skip_sizes_without_objects():
    voc = {'mAP': 0.4, 'mAP50': 0.7, 'mAP70': 0.5, 'AP_method': '11 points'}
    assert headline(voc) == "mAP50 70.0, mAP70 50.0 (VOC2007's 11 points), mAP 40.0"
    assert headline({'coco/bbox_mAP': 0.25, 'coco/bbox_mAP_s': -1.0}) == 'coco/bbox_mAP 25.0'
