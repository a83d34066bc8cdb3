"""The anchor-free first stage and the edge stage, against scalar loops on torchvision's operators."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision.ops import batched_nms, box_iou, generalized_box_iou

from mmdet_regionlets import UserError, ops
from mmdet_regionlets.detection.boxes import generalised_ious
from mmdet_regionlets.detection.dense_rpn import DenseRpn, DenseTraining, ScoredCells
from mmdet_regionlets.detection.edge_stage import EdgeNetworks, EdgeTesting, EdgeTraining
from mmdet_regionlets.detection.matching import Matcher
from mmdet_regionlets.detection.sampling import Sampler
from mmdet_regionlets.detection.structures import Frames, Proposals, Truth
from mmdet_regionlets.detection.suppression import Suppression
from mmdet_regionlets.models.layers.edge_network import EdgeNetwork

from ..support import shake
from .detectors import batch, detections, detector, losses_and_gradients, random_boxes

SEEDS = st.integers(0, 999)
FRAMES = Frames(torch.tensor([[80.0, 60]]), torch.tensor([[80.0, 64]]), torch.tensor([[2.0, 3]]))
TRAINING = DenseTraining(4, 0.5, 3)


def truth_of(boxes, labels=None, crowds=()):
    """One image, with an unused slot."""
    labels = torch.zeros(len(boxes), dtype=torch.int64) if labels is None else labels
    crowds = torch.tensor(crowds).float().view(1, -1, 4)
    return Truth(F.pad(boxes, (0, 0, 0, 1))[None], F.pad(labels, (0, 1), value=-1)[None], crowds)


@given(SEEDS)
def test_generalised_iou_is_torchvisions(seed):
    torch.manual_seed(seed)
    first, second = random_boxes(30, 60, 80), random_boxes(30, 60, 80)
    assert_close(generalised_ious(first, second), generalized_box_iou(first, second).diagonal())


def test_a_cells_box_is_worked_out_on_paper():
    rpn = DenseRpn((8, 32), (4, 8), 5, Suppression(0.7, 2), TRAINING)
    logits, distances = ([torch.zeros(1, channels, *size) for size in ((2, 3), (1, 1))] for channels in (1, 4))
    logits[0][0, 0, 1, 2], logits[1][0, 0, 0, 0] = 2, 1
    distances[0][0, :, 1, 2] = 2 * torch.tensor([1 / 2, 1 / 4, 1, 2]).log()
    found = rpn.propose(rpn.scored(logits, distances, FRAMES), FRAMES)
    # The cell's centre is (20, 12), and twice its stride is 16. The coarse cell's box is cut at the image's border.
    assert_close(found.boxes[0], torch.tensor([[12.0, 8, 36, 44], [0, 0, 72, 60]]))
    assert_close(found.scores[0], torch.tensor([2.0, 1]).sigmoid())


def random_cells():
    centres = torch.cartesian_prod(torch.arange(4.0, 96, 8), torch.arange(4.0, 64, 8))
    reach = 3 + 20 * torch.rand(len(centres), 4)
    boxes = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1)
    return ScoredCells(torch.randn(1, len(centres)), boxes[None], centres)


@given(st.sampled_from([0, 1, 6, 70]), SEEDS)
def test_the_dense_losses_are_those_of_a_scalar_loop(count, seed):
    torch.manual_seed(seed)
    cells, objects = random_cells(), random_boxes(count, 60, 80, least=2)
    (logits,), (boxes,), centres = cells
    overlaps, claims = box_iou(objects, boxes).tolist(), {}
    for index, (left, top, right, bottom) in enumerate(objects.tolist()):
        fits = {
            cell: overlaps[index][cell] * (1 + math.exp(-logits[cell])) ** (-1 / 12)
            for cell, (x, y) in enumerate(centres.tolist())
            if abs(2 * x - left - right) < max(right - left, 12) and abs(2 * y - top - bottom) < max(bottom - top, 12)
        }
        best = [cell for cell in sorted(fits, key=fits.get, reverse=True)[:4] if fits[cell] > 0]
        for cell in best:
            score = (fits[cell] / fits[best[0]]) ** 6 * max(overlaps[index][each] for each in best)
            claims[cell] = max(claims.get(cell, ()), (overlaps[index][cell], score, index))
    targets = torch.tensor([claims[cell][1] if cell in claims else 0.0 for cell in range(len(logits))])
    counted, total = (centres[:, 0] < 80) | (targets > 0), max(targets.sum(), 1)
    surprise = F.binary_cross_entropy_with_logits(logits[counted], targets[counted], reduction='sum')
    fit = generalized_box_iou(objects, boxes)
    misfit = sum((score * (1 - fit[index, cell]) for cell, (_, score, index) in claims.items()), torch.zeros(()))
    expected = dict(loss_rpn_cls=0.5 * surprise / total, loss_rpn_bbox=3 * misfit / total)
    assert_close(TRAINING.losses(cells, FRAMES, truth_of(objects)), expected, rtol=1e-4, atol=1e-5)


def test_a_crowd_is_not_taught_as_background():
    cells = random_cells()
    cells.logits.requires_grad_()
    TRAINING.losses(cells, FRAMES, truth_of(torch.zeros(0, 4), crowds=[[-50, -50, 40, 200]]))['loss_rpn_cls'].backward()
    (left, _, right, _), (gradient,) = cells.boxes[0].T, cells.logits.grad
    assert torch.equal(gradient != 0, (left + right >= 80) & (cells.centres[:, 0] < 80))


SHIFT = torch.tensor([0.1, -0.05, 0.0, 0.2])
NETWORKS = EdgeNetworks(lambda rois: SHIFT.expand(len(rois), 4), lambda rois: 3 * (rois[:, 1:] / 7).sin())


def moved(boxes):
    sides = boxes[:, 2:] - boxes[:, :2]
    return boxes + SHIFT * torch.cat([sides, sides], 1)


def proposals_of(boxes):
    """With an unused slot."""
    return Proposals(F.pad(boxes, (0, 0, 0, 1))[None], F.pad(torch.rand(len(boxes)), (0, 1), value=-1)[None])


@given(st.integers(1, 4), SEEDS)
def test_the_edge_losses_are_those_of_a_scalar_loop(count, seed):
    torch.manual_seed(seed)
    objects, labels = random_boxes(count, 60, 80, least=20), torch.randint(3, (count,))
    boxes = torch.cat([objects.repeat(3, 1) + 2 * torch.randn(3 * count, 4), random_boxes(9, 60, 80)])
    edges, classes, fits = [], [], []
    for before, after in zip(boxes[:, None], moved(boxes)[:, None], strict=True):
        overlap, nearest = box_iou(before, objects)[0].max(0)
        if overlap >= 0.4:
            edges.append((overlap, 1 - generalized_box_iou(after, objects)[0, nearest]))
        (overlap, nearest), logits = box_iou(after, objects)[0].max(0), 3 * (after[0] / 7).sin()
        if overlap >= 0.4:
            classes.append((overlap, -logits[:3].log_softmax(0)[labels[nearest]]))
        fit = min(max(overlap / 0.4 - 1, 0), 1)
        fits.append((1, -fit * F.logsigmoid(logits[3]) - (1 - fit) * F.logsigmoid(-logits[3])))

    def mean(pairs):
        return sum((weight * value for weight, value in pairs), torch.zeros(())) / max(sum(w for w, _ in pairs), 1)

    rules = EdgeTraining(Matcher(0.4, (0, 0.4)), Sampler(40, 40), adds_objects=False, class_weight=0.5)
    expected = dict(loss_cls=0.5 * mean(classes), loss_fit=2 * mean(fits), loss_bbox=4 * mean(edges))
    assert_close(rules.losses(NETWORKS, proposals_of(boxes), truth_of(objects, labels)), expected, rtol=1e-4, atol=1e-5)


def test_an_object_that_no_proposal_finds_is_trained_by_a_shaken_copy():
    objects, rules = torch.tensor([[10.0, 10, 50, 40]]), EdgeTraining(Matcher(0.4, (0, 0.4)), Sampler(8, 4), True, 1)
    boxes, valid = rules.sample(proposals_of(torch.tensor([[60.0, 45, 70, 55]])), truth_of(objects))
    shaken, background = box_iou(boxes[valid], objects)[:, 0]
    assert 0.4 < shaken < 1 and background == 0


@given(SEEDS)
def test_detections_are_the_twice_moved_boxes_after_torchvisions_nms(seed):
    torch.manual_seed(seed)
    proposals = proposals_of(random_boxes(20, 60, 80))
    boxes = moved(moved(proposals.boxes[0, :-1]))
    logits = 3 * (boxes / 7).sin()
    scores = logits[:, :3].softmax(1) * logits[:, 3:].sigmoid() ** 0.5 * proposals.scores[0, :-1, None] ** 0.25
    rows, labels = torch.where(scores > 0.05)
    boxes = (boxes.clamp(min=0).minimum(torch.tensor([80, 60] * 2)) * torch.tensor([2, 3] * 2))[rows]
    kept = batched_nms(boxes, scores[rows, labels], labels, 0.5)
    found = EdgeTesting(2, 0.05, Suppression(0.5, 99), 0.5, 0.25).detect(NETWORKS, proposals, FRAMES)
    assert_close([each[found.scores >= 0] for each in found], [boxes[kept], scores[rows, labels][kept], labels[kept]])


def test_the_edge_network_reads_rows_as_it_reads_columns():
    """With weights that know no direction, a transposed map and box give transposed shifts."""
    network = shake(EdgeNetwork(3, 6))
    with torch.no_grad():
        network.places += network.places.transpose(0, 1).clone()
        network.cues.weight += network.cues.weight.transpose(2, 3).clone()
        network.object.weight[:, 3:6] = network.object.weight[:, 6:9]
    level, roi = torch.randn(1, 3, 9, 12), torch.tensor([[0.0, 1, 2, 9.5, 7]])
    shifts = network(*ops.locate([level], roi, [1]))
    assert len(shifts.unique()) == 4
    assert_close(network(*ops.locate([level.mT], roi[:, [0, 2, 1, 4, 3]], [1])), shifts[:, [1, 0, 3, 2]])


def test_the_detector_learns_an_image_by_heart():
    model, data = detector('dense proposals, edges'), batch((64, 96, 2, 0))
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 3e-3)
    for step in range(160):
        optimizer.param_groups[0]['lr'] = 3e-3 * (1 - step / 160)
        losses_and_gradients(model, data)
        optimizer.step()
    (found,), truth = detections(model.eval(), data), data['data_samples'][0].gt_instances
    overlaps, nearest = box_iou(found['boxes'][:2] / torch.tensor([3, 2] * 2), truth.bboxes).max(0)
    assert overlaps.min() > 0.6 and torch.equal(found['labels'][nearest], truth.labels)


@pytest.mark.parametrize(
    ('settings', 'message'),
    [
        ({'train_cfg.rpn': dict(_delete_=True, pos_weight=1)}, 'no anchors'),
        ({'rpn_head.offsets': [4]}, 'one number for each'),
        ({'roi_head.edge_size': 7}, 'even'),
        ({'roi_head.passes': -1}, 'passes'),
        ({'roi_head.bbox_head.with_reg': True}, 'with_reg=False'),
        ({'roi_head.bbox_head.loss_bbox.loss_weight': 2}, 'does not serve a loss_bbox'),
        ({'train_cfg.rcnn.assigner.gpu_assign_thr': 5}, 'does not serve gpu_assign_thr'),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        losses_and_gradients(detector('dense proposals, edges', settings), batch((64, 64, 1, 0)))
