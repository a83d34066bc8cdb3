"""The parts of the core against MMDetection's, and the core's shapes: fixed, and the same work for any batch."""

import math
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models.task_modules import AnchorGenerator, MaxIoUAssigner, anchor_inside_flags
from mmengine.structures import InstanceData
from torch.testing import assert_close
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from mmdet_regionlets.detection.anchors import AnchorGrid, by_anchor, neighbourhoods
from mmdet_regionlets.detection.matching import Matcher, Matches
from mmdet_regionlets.detection.sampling import Sampler
from mmdet_regionlets.detection.structures import Frames
from mmdet_regionlets.models.detectors import rules, samples

from .detectors import KINDS, batch, detector, prepared, random_boxes, sample_in_order

SEEDS = st.integers(0, 999)
CPU = torch.float32, torch.device('cpu')


@given(st.lists(st.sampled_from([0, 1, 5, 64, 65, 150]), min_size=1, max_size=3), st.booleans(), st.booleans(), SEEDS)
def test_matching_is_mmdetections(counts, claims, few_shapes, seed):
    torch.manual_seed(seed)
    images = batch(*[(60, 50, count, index) for index, count in enumerate(counts)])['data_samples']
    for each in images:  # Whole pixels bring ties, and overlaps right at the thresholds.
        each.gt_instances.bboxes = (each.gt_instances.bboxes / 5).round() * 5
    candidates, valid = (random_boxes(200, 60, 50) / 5).round() * 5, torch.rand(len(counts), 200) < 0.8
    truth = samples.truth_of(images, *CPU, few_shapes)
    found = Matcher(0.5, (0, 0.25), 0.2 if claims else None, 0.5).match(candidates[None], valid, truth)
    stock = MaxIoUAssigner(0.5, 0.25, 0.2, ignore_iof_thr=0.5, match_low_quality=claims)
    for own, usable, objects, positive, negative in zip(images, valid, *found, strict=True):
        expected = stock.assign(
            InstanceData(priors=candidates[usable]), own.gt_instances, own.ignored_instances
        ).gt_inds
        assert torch.where(positive, objects + 1, negative.long() - 1)[usable].tolist() == expected.tolist()
        assert not (positive & negative).any() and not (positive | negative)[~usable].any()


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([-1, 0, 5]))
def test_anchors_are_mmdetections(height, width, overhang):
    stock = AnchorGenerator([(4, 8), 16], [0.5, 1.3], [1, 2.5], center_offset=0.5)
    grid = AnchorGrid(tuple(tuple(map(tuple, each.tolist())) for each in stock.base_anchors), tuple(stock.strides))
    sizes, padded = [(10, 20), (5, 5)], (height + 3, width + 9)
    frames = Frames(torch.tensor([[width, height]]).float(), torch.tensor([padded[::-1]]).float(), torch.ones(1, 2))
    corners = grid.corners([torch.empty(1, 1, *size) for size in sizes], frames.sizes)
    expected = torch.cat(stock.grid_priors(sizes, device='cpu'))
    flags = anchor_inside_flags(expected, torch.cat(stock.valid_flags(sizes, padded, 'cpu')), (height, width), overhang)
    assert torch.equal(grid.boxes(corners), expected)
    assert torch.equal(grid.trainable(corners, expected, frames, overhang)[0], flags)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 5)), min_size=1, max_size=3), SEEDS)
def test_neighbourhoods_are_what_a_convolution_reads(sizes, seed):
    torch.manual_seed(seed)
    maps, weight = [torch.randn(2, 3, *size) for size in sizes], torch.randn(4, 3, 3, 3)
    dense = torch.cat([by_anchor(F.conv2d(level, weight, padding=1), 4) for level in maps], 1)
    cells = torch.randint(dense.shape[1], (2, 9))
    found = torch.einsum('bsyxc,ocyx->bso', neighbourhoods(maps, cells), weight)
    assert_close(found, torch.stack([dense[0, cells[0]], dense[1, cells[1]]]))


def matches_of(positives, negatives, others, images=1):
    kinds = torch.tensor([1] * positives + [0] * negatives + [-1] * others)[
        torch.randperm(positives + negatives + others)
    ]
    kinds = kinds.expand(images, -1)
    return Matches(torch.arange(kinds.shape[1]).expand_as(kinds) + 100, kinds == 1, kinds == 0)


@given(st.integers(0, 12), st.integers(0, 30), st.integers(1, 5), st.sampled_from([None, 0, 1.5]))
def test_sampling_takes_the_right_numbers(positives, negatives, others, limit):
    matches = matches_of(positives, negatives, others)
    chosen = Sampler(16, 4, limit).sample(matches)
    taken, counts = chosen.candidates[chosen.valid], [min(positives, 4)]
    counts.append(min(negatives, 16 - counts[0], 99 if limit is None else int(limit * max(1, counts[0]))))
    assert len(taken.unique()) == sum(counts) and torch.equal(chosen.objects, chosen.candidates + 100)
    assert matches.positive[0, taken].tolist() == [True] * counts[0] + [False] * counts[1]
    assert matches.negative[0, taken[counts[0] :]].all() and chosen.positive.sum() == counts[0]


def test_every_set_of_samples_is_as_likely_as_any_other():
    """Two of four positives and two of five negatives make 60 sets. Chi-squared passes 98.3 once in a thousand."""
    draws = 12000
    chosen = Sampler(4, 2).sample(matches_of(4, 5, 3, images=draws)).candidates
    counts, sets = Counter(map(frozenset, chosen.tolist())), math.comb(4, 2) * math.comb(5, 2)
    assert len(counts) == sets
    assert sum((count - draws / sets) ** 2 / (draws / sets) for count in counts.values()) < 98.3


@given(st.integers(1, 5000), st.sampled_from([1, 16, 32, 14]))
def test_images_are_padded_to_few_sizes(side, divisor):
    padded = samples.few_sizes(torch.ones(1, 1, 1, side), -2, divisor)
    assert padded.shape[3] % divisor == 0 and padded[0, 0, 0].tolist() == [1] * side + [-2] * (padded.shape[3] - side)
    assert padded.shape[3] - side < max(32, side / 16) + (divisor if divisor == 14 else 0)


def tensor_parts(model, *images):
    """The loss and the prediction, each as a function of tensors and its arguments."""
    data = prepared(model, batch(*images))
    frames = samples.frames_of(data['data_samples'], True, *CPU)
    truth = samples.truth_of(data['data_samples'], *CPU, few_shapes=True)
    return [
        (model.padded_loss, rules.training_rules(model), (data['inputs'], frames, truth)),
        (torch.no_grad()(model.padded_predict), rules.testing_rules(model), (data['inputs'], frames)),
    ]


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operators = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.operators[operator] += 1
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize('kind', KINDS)
def test_both_passes_run_on_meta_with_as_many_operators_for_any_batch(kind):
    pytest.importorskip('triton', reason='without it meta gets the references, and one of them loops over images')
    counts = []
    for images in (2, 7):
        model = detector(kind)
        parts = tensor_parts(model, *[(64, 96 - 9 * index, index, 1) for index in range(images)])
        model.to('meta')
        with Counting() as counting:
            losses, found = (
                run(own, *pytree.tree_map(lambda x: x.to('meta'), arguments)) for run, own, arguments in parts
            )
            model.parse_losses(losses)[0].backward()
        assert all(each.grad is not None for each in model.parameters() if each.requires_grad)
        assert found.boxes.is_meta and found.boxes.shape == (images, found.scores.shape[1], 4)
        counts.append(counting.operators)
    assert counts[0] == counts[1]


@pytest.mark.parametrize('kind', ['regionlets, soft-nms', 'stock fpn', 'dense proposals, edges'])
def test_both_passes_compile_whole(kind, monkeypatch):
    sample_in_order(monkeypatch)
    model = detector(kind)
    results = []
    for run, own, arguments in tensor_parts(model, (64, 96, 3, 1), (50, 60, 0, 0)):
        compiled = torch.compile(run, fullgraph=True, backend='aot_eager', dynamic=False)
        results.append((compiled(own, *arguments), run(own, *arguments)))
        assert_close(*results[-1], rtol=1e-5, atol=1e-4)
    weight = model.backbone.layer2[0].conv1.weight
    assert_close(*(torch.autograd.grad(model.parse_losses(losses)[0], weight) for losses in results[0]))
