"""Weights that leave out what their timm trunks have from the Hub. docs/zoo.md has the format.

In place of those tensors, the ``state_dict`` has a reference under each trunk's name. `TimmTrunk` resolves it.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import UserError
from ..models.backbones.timm_trunk import REFERENCE, HubWeights, TimmTrunk
from ..zoo.hub import cached_commits
from .config_tree import dicts, lookup

State = dict[str, Any]
_FP16_ERROR = 2**-10  # Rounding gives at most half of this. Overflow and underflow give more.


def references(state: State) -> dict[str, Any]:
    """By the dotted name of each trunk whose tensors are left out, its reference."""
    ending = f'.{REFERENCE}'
    return {name.removesuffix(ending): value for name, value in state.items() if str(name).endswith(ending)}


def completed(state: State, model: nn.Module) -> State:
    """``state`` with the tensors that its references stand for."""
    state = {str(name).removeprefix('module.'): value for name, value in state.items()}
    for name, trunk in _trunks(model):
        trunk.complete(state, f'{name}.')
    return state


def preload_trunks(model_cfg: Any, state: State) -> None:
    """Have each trunk that ``state`` refers to built straight from those weights."""
    for name, reference in references(state).items():
        node, source = lookup(model_cfg, name), HubWeights.of(reference)
        if isinstance(node, dict) and node.get('name') == source.name:
            node.update(revision=source.revision, preload=True)


def has_hub_trunks(model_cfg: Any) -> bool:
    return any(node.get('type') == 'TimmTrunk' and node.get('pretrained', True) for _, node in dicts(model_cfg))


def slimmed(state: State, model: nn.Module) -> tuple[State, list[str]]:
    """``state`` without the trunks' tensors that equal the Hub's, and notes on frozen tensors that had to stay."""
    state, notes = completed(state, model), []
    for name, trunk in _trunks(model):
        frozen = {key for key, each in trunk.model.state_dict(keep_vars=True).items() if not each.requires_grad}
        if not trunk.pretrained or all(each.requires_grad for each in trunk.parameters()):
            continue
        prefix = f'{name}.model.'
        try:
            source, same = _closest_commit(trunk, {key: state[prefix + key] for key in frozen})
        except UserError as error:
            notes.append(f'{name} stays in the file, unchecked: {error}')
            continue
        if same != frozen:
            notes.append(f"{len(frozen - same)} frozen tensors of {name} differ from the Hub's, and stay in the file")
        if any(state[prefix + key].is_floating_point() for key in same):
            for key in same:
                del state[prefix + key]
            state[f'{name}.{REFERENCE}'] = source._asdict()
    return ({key: _halved(value) for key, value in state.items()} if references(state) else state), notes


def _trunks(model: nn.Module) -> Iterator[tuple[str, TimmTrunk]]:
    return ((name, module) for name, module in model.named_modules() if isinstance(module, TimmTrunk))


def _closest_commit(trunk: TimmTrunk, frozen: dict[str, Tensor]) -> tuple[HubWeights, set[str]]:
    """The commit that has most of these very tensors, and their names.

    A config may name a branch, or nothing, and the Hub may have moved on since training. The cache still has the commit
    that was used, so the tensors themselves decide.
    """
    named = trunk.hub_weights()
    same_by_commit: dict[str, set[str]] = {}
    for commit in _commits(trunk, named):
        if commit not in same_by_commit:
            theirs = trunk.fetch(named._replace(revision=commit))
            same_by_commit[commit] = {key for key, tensor in frozen.items() if torch.equal(tensor, theirs[key])}
            if len(same_by_commit[commit]) == len(frozen):
                break
    best = max(same_by_commit, key=lambda commit: len(same_by_commit[commit]))
    return named._replace(revision=best), same_by_commit[best]


def _commits(trunk: TimmTrunk, named: HubWeights) -> Iterator[str]:
    if named.is_pinned:
        yield str(named.revision)
        return
    yield from cached_commits(named.repository)
    trunk.fetch(named)  # The run may come from another machine.
    yield from cached_commits(named.repository)


def _halved(value: Any) -> Any:
    """A layer's weights in fp16, if that only rounds them. Biases and statistics are few, and stay exact."""
    if not (isinstance(value, Tensor) and value.dtype == torch.float32 and value.squeeze().ndim > 1):
        return value
    half = value.half()
    return half if (half.float() - value).norm() <= _FP16_ERROR * value.norm() else value
