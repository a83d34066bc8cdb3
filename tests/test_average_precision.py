import contextlib
import io
import tarfile
from multiprocessing.dummy import Pool

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.evaluation import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmdet_regionlets.evaluation.average_precision import ImageResult, confusion_matrix, precision_recall
from mmdet_regionlets.evaluation.voc_metric import VOCSubmission


def random_image(rng, spread=60):
    count = rng.integers(0, 6)
    corner = rng.uniform(0, spread, (count, 2))
    truth, labels = np.hstack([corner, corner + rng.uniform(20, 40, (count, 2))]), rng.integers(3, size=count)
    picks = rng.integers(count, size=rng.integers(10)) if count else np.zeros(0, int)
    boxes = np.vstack([truth[picks] + rng.normal(0, 3, (len(picks), 4)), [[0, 0, 30, 30]]])
    found = np.append(np.where(rng.random(len(picks)) < 0.8, labels[picks], 0), rng.integers(3))
    return ImageResult(
        boxes, rng.random(len(boxes)), found, truth, labels, rng.random(count) < 0.25, np.zeros(count, bool)
    )


def devkit_ap(images, label, threshold, eleven):
    """The challenge's procedure, one detection at a time."""

    def iou(a, b):
        shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
        return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)

    objects = sum(int(((image.true_labels == label) & ~image.ignored).sum()) for image in images)
    found = [(-i.scores[d], n, d) for n, i in enumerate(images) for d in np.flatnonzero(i.labels == label)]
    taken, points = set(), []
    for _, n, d in sorted(found):
        image = images[n]
        own = np.flatnonzero(image.true_labels == label)
        overlap, nearest = max(((iou(image.boxes[d], image.true_boxes[t]), t) for t in own), default=(0, None))
        if overlap >= threshold and image.ignored[nearest]:
            continue
        if overlap >= threshold:
            taken.add((n, nearest))
        points.append((len(taken), len(taken) / (len(points) + 1)))
    levels = [k * objects / 10 for k in range(11)] if eleven else range(1, objects + 1)
    return np.mean([max((precision for hits, precision in points if hits >= level), default=0) for level in levels])


@given(st.integers(0, 9999), st.sampled_from([0.5, 0.7]), st.booleans())
def test_equals_the_devkit_procedure(seed, threshold, eleven):
    rng = np.random.default_rng(seed)
    images = [random_image(rng) for _ in range(20)]
    actual = [curve.average(eleven) for curve in precision_recall(images, 3, threshold)]
    assert actual == pytest.approx([devkit_ap(images, label, threshold, eleven) for label in range(3)], abs=1e-12)


@pytest.mark.parametrize('threshold', [0.5, 0.7])
def test_equals_mmdetection(threshold):
    rng = np.random.default_rng(0)
    images = [random_image(rng) for _ in range(200)]
    found = [[np.hstack([i.boxes, i.scores[:, None]])[i.labels == label] for label in range(3)] for i in images]
    truth = [
        dict(bboxes=i.true_boxes[~i.ignored], labels=i.true_labels[~i.ignored])
        | dict(bboxes_ignore=i.true_boxes[i.ignored], labels_ignore=i.true_labels[i.ignored])
        for i in images
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr('mmdet.evaluation.functional.mean_ap.Pool', Pool)
        expected = [result['ap'] for result in eval_map(found, truth, iou_thr=threshold, logger='silent')[1]]
    assert [c.average(False) for c in precision_recall(images, 3, threshold)] == pytest.approx(expected, abs=1e-5)


def test_crowds_count_as_in_pycocotools():
    rng = np.random.default_rng(1)
    images = [random_image(rng, spread=3000) for _ in range(60)]  # Far apart, where both match alike.
    for image in images:
        image.crowd[:] = image.ignored
        image.true_boxes[image.crowd] += [-30, -30, 30, 30]

    def entry(image, box, label, **more):
        return dict(image_id=image, bbox=[*box[:2], *(box[2:] - box[:2])], category_id=int(label), **more)

    truth, found = [], []
    for n, i in enumerate(images):
        for box, label, crowd in zip(i.true_boxes, i.true_labels, i.crowd, strict=True):
            truth.append(entry(n, box, label, iscrowd=int(crowd), area=1, id=len(truth) + 1))
        found += [entry(n, box, label, score=score) for box, score, label in zip(*i[:3], strict=True)]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = dict(info={}, annotations=truth, images=[dict(id=n) for n in range(60)])
        coco.dataset['categories'] = [dict(id=label) for label in range(3)]
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(found), 'bbox')
        evaluation.evaluate()
        evaluation.accumulate()
    for label, curve in enumerate(precision_recall(images, 3, 0.5)):
        ours = [curve.precision[curve.recall >= level].max(initial=0) for level in evaluation.params.recThrs]
        assert ours == pytest.approx(evaluation.eval['precision'][0, :, label, 0, -1])


def test_confusion_matrix_worked_out_on_paper():
    spots = np.array([[0, 0, 10, 10]]) + 20.0 * np.arange(6)[:, None]
    truth = spots[:4], np.array([0, 0, 1, 1]), np.array([False, False, False, True]), np.zeros(4, bool)
    # Right, a duplicate, the wrong class, too unsure, on a difficult object, on nothing.
    found = spots[[0, 0, 1, 2, 3, 5]], np.array([0.9, 0.8, 0.9, 0.1, 0.9, 0.9]), np.array([0, 0, 1, 1, 1, 1])
    assert confusion_matrix([ImageResult(*found, *truth)], 2, 0.3).tolist() == [[1, 1, 0], [0, 0, 1], [1, 1, 0]]


def test_voc_submission_counts_pixels_from_one(tmp_path):
    metric = VOCSubmission(str(tmp_path / 'out'))
    metric.dataset_meta = dict(classes=('cat', 'dog'))
    found = dict(bboxes=torch.tensor([[0, 9.5, 50, 60]]), scores=torch.tensor([0.25]), labels=torch.tensor([1]))
    metric.process(None, [dict(img_path='x/2008_000001.jpg', pred_instances=found)])
    with tarfile.open(metric.evaluate(1)['submission']) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    assert files == {
        'results/VOC2012/Main/comp4_det_test_cat.txt': b'',
        'results/VOC2012/Main/comp4_det_test_dog.txt': b'2008_000001 0.250000 1.0 10.5 50.0 60.0\n',
    }
