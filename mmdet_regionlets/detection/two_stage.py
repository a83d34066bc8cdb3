"""Faster R-CNN's two passes, its losses and its detections, around networks that the caller supplies."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .box_stage import BoxTesting, BoxTraining, as_rois
from .boxes import Coder, pick
from .dense_rpn import DenseRpn
from .edge_stage import EdgeNetworks, EdgeTesting, EdgeTraining
from .rpn import Rpn, ScoredAnchors
from .structures import Detections, Frames, Proposals, Truth

Maps = tuple[Tensor, ...]


class Networks(NamedTuple):
    """The parts that learn. Each takes the maps of the backbone and the neck first."""

    score_anchors: Callable[[Maps], tuple[list[Tensor], list[Tensor]]] | None
    """Maps of logits and of deltas, a pair for each level."""
    score_rois: Callable[[Maps, Tensor], tuple[Tensor, Tensor]] | None
    """For ``(R, 5)`` RoIs, ``(R, C + 1)`` logits and ``(R, 4 C or 4)`` deltas."""
    score_cells: Callable[[Maps, Tensor], tuple[Tensor, Tensor]] | None = None
    """What `score_anchors` gives at ``(B, S)`` cells alone, as ``(B, S, channels)``. Few anchors are trained in a
    step, so with this the backward pass leaves out the rest of each map."""
    move_rois: Callable[[Maps, Tensor], Tensor] | None = None
    """For a head of two passes, the ``(R, 4)`` deltas of the first."""
    edges: Callable[[Maps], EdgeNetworks] | None = None
    """For a head that moves edges, in place of `score_rois`."""


class Rules(NamedTuple):
    """Every setting of one pass. With no ``rpn`` the caller brings proposals; with no ``boxes`` it gets them."""

    rpn: Rpn | DenseRpn | None
    boxes: BoxTraining | BoxTesting | EdgeTraining | EdgeTesting | None


def losses(
    networks: Networks, rules: Rules, maps: Maps, frames: Frames, truth: Truth, proposals: Proposals | None = None
) -> dict[str, Tensor]:
    """With anchors and a stock box head, the scalars of MMDetection's ``FasterRCNN.loss``, under the same names."""
    found: dict[str, Tensor] = {}
    if isinstance(rules.rpn, DenseRpn):
        assert networks.score_anchors is not None
        cells = rules.rpn.scored(*networks.score_anchors(maps), frames)
        found.update(rules.rpn.training.losses(cells, frames, truth))
        proposals = None if rules.boxes is None else rules.rpn.propose(cells, frames)
    elif rules.rpn is not None:
        assert networks.score_anchors is not None
        with torch.set_grad_enabled(torch.is_grad_enabled() and networks.score_cells is None):
            anchors = rules.rpn.scored(*networks.score_anchors(maps), frames)
        found.update(_rpn_losses(networks, rules.rpn, maps, anchors, frames, truth))
        proposals = None if rules.boxes is None else rules.rpn.propose(anchors, frames)
    if isinstance(rules.boxes, EdgeTraining):
        assert proposals is not None and networks.edges is not None
        found.update(rules.boxes.losses(networks.edges(maps), proposals, truth))
    elif rules.boxes is not None:
        assert proposals is not None and isinstance(rules.boxes, BoxTraining)
        found.update(_box_losses(networks, rules.boxes, maps, proposals, truth))
    return found


def detect(
    networks: Networks, rules: Rules, maps: Maps, frames: Frames, proposals: Proposals | None = None
) -> Detections:
    if proposals is None:
        assert rules.rpn is not None and networks.score_anchors is not None
        scored: Any = rules.rpn.scored(*networks.score_anchors(maps), frames)
        proposals = rules.rpn.propose(scored, frames)
    if rules.boxes is None:
        return proposals.as_detections(frames)
    if isinstance(rules.boxes, EdgeTesting):
        assert networks.edges is not None
        return rules.boxes.detect(networks.edges(maps), proposals, frames)
    assert isinstance(rules.boxes, BoxTesting)
    proposals = _moved(networks, rules.boxes.coder, maps, proposals)
    return rules.boxes.detect(*_score(networks, maps, proposals.boxes, proposals.valid()), proposals, frames)


def _rpn_losses(
    networks: Networks, rpn: Rpn, maps: Maps, anchors: ScoredAnchors, frames: Frames, truth: Truth
) -> dict[str, Tensor]:
    samples = rpn.sample(anchors, frames, truth)
    if networks.score_cells is None:
        logits, deltas, index = torch.cat(anchors.logits, 1), anchors.deltas, samples.candidates
    else:
        per_cell, (images, count) = rpn.grid.per_cell(), samples.candidates.shape
        logits, deltas = networks.score_cells(maps, samples.candidates // per_cell)
        logits, deltas = logits.flatten(1), deltas.reshape(images, -1, 4)
        index = per_cell * torch.arange(count, device=logits.device) + samples.candidates % per_cell
    return rpn.losses(logits.gather(1, index), pick(deltas, index), anchors.boxes, samples, truth)


def _box_losses(
    networks: Networks, rules: BoxTraining, maps: Maps, proposals: Proposals, truth: Truth
) -> dict[str, Tensor]:
    first = {}
    if networks.move_rois is not None:  # Before `_moved`, or autocast may keep weights that pass on no gradient.
        boxes, samples = rules.sample_first(proposals, truth)
        deltas = networks.move_rois(maps, as_rois(boxes, samples.valid)).view_as(boxes)
        first['loss_first'] = rules.first_loss(deltas, boxes, samples, truth)
    boxes, samples = rules.sample(_moved(networks, rules.coder, maps, proposals), truth)
    return {**rules.losses(*_score(networks, maps, boxes, samples.valid), boxes, samples, truth), **first}


def _moved(networks: Networks, coder: Coder, maps: Maps, proposals: Proposals) -> Proposals:
    """The proposals after a first pass, if the head has one. They may then reach past the image."""
    if networks.move_rois is None:
        return proposals
    with torch.no_grad():
        deltas = networks.move_rois(maps, as_rois(proposals.boxes, proposals.valid())).view_as(proposals.boxes)
    return Proposals(coder.decode(proposals.boxes, deltas), proposals.scores)


def _score(networks: Networks, maps: Maps, boxes: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """``(B, R, C + 1)`` logits and ``(B, R, C or 1, 4)`` deltas."""
    assert networks.score_rois is not None
    logits, deltas = networks.score_rois(maps, as_rois(boxes, valid))
    return logits.reshape(*valid.shape, -1), deltas.reshape(*valid.shape, -1, 4)
