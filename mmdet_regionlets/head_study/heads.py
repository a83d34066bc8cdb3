"""Training one head on the cache, and measuring it."""

import copy
import functools
import time
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..engine.hooks.progress import progress_bar
from ..evaluation.voc_metric import VOCAPMetric
from ..models import RegionletRoIExtractor
from .cache import Cache, build
from .fitting import Machine, fit, stack, total

_PROBES = 40  # Images on which time and regions are measured.


class Head(nn.Module):
    """The 1x1 convolution on stage 5, and the RoI head that reads it."""

    def __init__(self, cfg: Config, machine: Machine) -> None:
        super().__init__()
        model, self.count = cfg.model, cfg.test_proposals
        self.neck = build(model.neck, machine)
        self.roi_head = build(model.roi_head, machine, train_cfg=model.train_cfg.rcnn, test_cfg=model.test_cfg.rcnn)

    def maps(self, cache: Cache, batch: list[int]) -> tuple[Tensor]:
        stages = [cache.map(5, index) for index in batch]
        inside = stack([stage.new_ones(*stage.shape[:2], 1) for stage in stages])
        return (self.neck((None, stack(stages)))[0] * inside,)  # Padding reads zero, as beyond a single map.

    def _inputs(self, cache: Cache, batch: list[int], count: int | None) -> tuple:
        proposals = [InstanceData(bboxes=cache.proposals(index)[:count]) for index in batch]
        return self.maps(cache, batch), proposals, [cache.images.sample(i, cache.machine.device) for i in batch]

    def losses(self, cache: Cache, batch: list[int]) -> dict[str, Any]:
        return self.roi_head.loss(*self._inputs(cache, batch, None))

    @torch.no_grad()
    def detect(self, cache: Cache, index: int) -> tuple[np.ndarray, ...]:
        (found,) = self.roi_head.predict(*self._inputs(cache, [index], self.count))
        return found.bboxes.float().cpu().numpy(), found.scores.float().cpu().numpy(), found.labels.cpu().numpy()


def run(name: str, cfg: Config, baseline: Config, cache: Cache, final: bool, seed: int) -> dict[str, Any]:
    """Train on ``train`` and score on ``val`` or, if ``final``, train on both and score on ``test``."""
    parts = cache.images.parts
    trained, scored = (parts['train'] + parts['val'], parts['test']) if final else (parts['train'], parts['val'])
    torch.manual_seed(seed)
    head = Head(cfg, cache.machine)
    extractors = [module for module in head.modules() if isinstance(module, RegionletRoIExtractor)]
    untrained = copy.deepcopy(extractors[-1:])
    fit(name, head, functools.partial(head.losses, cache), trained, cfg.schedule, seed, cache.machine)
    with cache.machine.autocast():  # One context, which casts each weight once.
        row = _score(cache, head, scored) | dict(parameters=sum(each.numel() for each in head.parameters()))
        row['time'] = _relative_time(cache, head, Head(baseline, cache.machine), scored[:_PROBES])
    if extractors:
        row['regions'] = _inspect(cache, head, extractors[-1], untrained[0], scored[:_PROBES])
        row['gradients'] = _gradient_sizes(cache, head, extractors[-1], trained[:_PROBES], cfg.schedule.batch_size)
    return row | dict(recall=round(100 * cache.recall(scored, head.count), 2))


def _score(cache: Cache, head: Head, numbers: list[int]) -> dict[str, Any]:
    images, metric, results = cache.images, VOCAPMetric(), []
    with progress_bar('scoring', len(numbers), unit='image', leave=False) as bar:
        for index in numbers:
            results.append((images.records[index].voc_year, *head.detect(cache, index), *images.truth(index)))
            bar.update()
    metric.dataset_meta = dict(classes=images.classes)
    metrics = metric.compute_metrics(results)
    return {key: round(100 * metrics[key], 2) for key in ('mAP50', 'mAP70')}


@torch.no_grad()
def _relative_time(cache: Cache, head: Head, baseline: Head, numbers: list[int]) -> float:
    """From the map to scores and deltas. The two take turns, so the ratio holds on a busy machine."""

    def seconds(each: Head, index: int) -> float:
        proposals, maps = InstanceData(bboxes=cache.proposals(index)[: head.count]), each.maps(cache, [index])
        maps[0][0, 0, 0, 0].item()  # Waits for a GPU.
        start = time.perf_counter()
        each.roi_head(maps, [proposals])[0].sum().item()
        return time.perf_counter() - start

    return round(float(np.median([seconds(head, index) / seconds(baseline, index) for index in numbers])), 2)


@torch.no_grad()
def _inspect(cache: Cache, head: Head, trained: Any, untrained: Any, numbers: list[int]) -> dict[str, float]:
    """What training did to the regionlets of true boxes. Distances are in sides of the box."""
    moves, outside, gates = [], [], []
    for index in numbers:
        boxes = cache.images.sample(index, cache.machine.device).gt_instances.bboxes
        with cache.machine.autocast():
            maps = [head.maps(cache, [index])[0].float()]
        now, before = (each.footprint(maps, nn.functional.pad(boxes, (1, 0))) for each in (trained, untrained))
        start, end = boxes[:, None, None, :2], boxes[:, None, None, 2:]
        moves.append(((now.points - before.points) / (end - start)).norm(dim=3))
        outside.append(((now.points < start) | (now.points > end)).any(3).float())
        gates.append(now.weights)
    figures = dict(moved=torch.cat(moves).mean(), outside=torch.cat(outside).mean())
    if trained.gate_fc is not None:
        first, last = untrained.gate_fc.weight, trained.gate_fc.weight
        figures |= dict(gate=torch.cat(gates).mean(), gate_spread=torch.cat(gates).std(2).mean())
        figures['gate_change'] = (last - first).norm() / first.norm()
    return {key: round(float(value), 3) for key, value in figures.items()}


def _gradient_sizes(cache: Cache, head: Head, extractor: Any, numbers: list[int], batch: int) -> dict[str, float]:
    """For each part, the norm of a training step's gradient over the norm of its weights."""
    parts = dict(selection=extractor.selection, gate=extractor.gate_fc, box_head=head.roi_head.bbox_head)
    weights = {name: [*part.parameters()] for name, part in parts.items() if part is not None}
    norm, sizes = nn.utils.get_total_norm, []
    for start in range(0, len(numbers), batch):
        with cache.machine.autocast():
            loss = total(head.train().losses(cache, numbers[start : start + batch]))
        loss.backward()
        sizes.append(
            [
                float(norm([each.grad for each in own if each.grad is not None]) / norm(own).detach())
                for own in weights.values()
            ]
        )
        head.zero_grad()
    return {name: float(f'{size:.3g}') for name, size in zip(weights, np.mean(sizes, 0), strict=True)}
