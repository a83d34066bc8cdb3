"""A detector's preprocessor and frozen backbone, as a function from one image's pixels to its maps."""

import hashlib
import inspect
import json
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ..datasets.feature_store import Features
from ..datasets.views import tensor_bytes
from ..errors import UserError
from ..models.detectors.fixed_shape import FixedShapeFasterRCNN
from ..paths import digest


def require_frozen(detector: Any) -> None:
    """Raise unless training would get the same maps from the same pixels at every step."""
    if not isinstance(detector, FixedShapeFasterRCNN):
        raise UserError(f"feature_cache needs model.type='FixedShapeFasterRCNN', not {type(detector).__name__}")
    if getattr(detector.data_preprocessor, 'batch_augments', None):
        raise UserError("feature_cache cannot apply the preprocessor's batch_augments; remove one of the two")
    detector.train()  # Some backbones freeze their parts only here.
    learning = (f'{name} learns' for name, each in detector.backbone.named_parameters() if each.requires_grad)
    varying = (f'{name} is in training mode' for name, each in detector.backbone.named_modules() if _varies(each))
    if reason := next(learning, None) or next(varying, None):
        raise UserError(
            f'feature_cache needs a wholly frozen backbone, but backbone.{reason}; '
            'freeze all of it (in a ResNet, frozen_stages=4), or set feature_cache=None'
        )


def _varies(module: nn.Module) -> bool:
    """Whether it keeps statistics, or drops values at random."""
    rate = module.p if isinstance(module, nn.modules.dropout._DropoutNd) else getattr(module, 'drop_prob', 0)
    is_batch_norm = isinstance(module, nn.modules.batchnorm._BatchNorm)
    return module.training and bool(rate or is_batch_norm or getattr(module, 'track_running_stats', False))


def _halved(level: Tensor) -> Tensor:
    """``(H, W, C)`` in fp16, or in bf16 if it was computed so, or is too large for fp16."""
    fits = level.dtype != torch.bfloat16 and level.abs().max() <= torch.finfo(torch.float16).max
    layout = torch.contiguous_format
    return level[0].movedim(0, 2).to('cpu', torch.float16 if fits else torch.bfloat16, copy=True, memory_format=layout)


class FrozenTrunk:
    """Of ``detector``, which was built from the config's ``model_cfg`` and has its weights by now."""

    def __init__(self, detector: Any, model_cfg: Any, bfloat16: bool) -> None:
        self.preprocessor, self.backbone = detector.data_preprocessor, detector.backbone
        self.model_cfg, self.bfloat16 = model_cfg, bfloat16

    @cached_property
    def identity(self) -> str:
        """A hash of all but the pixels that the maps depend on: settings, code, weights and precision."""
        backbone = {key: value for key, value in self.model_cfg['backbone'].items() if key != 'init_cfg'}
        settings = backbone, self.model_cfg.get('data_preprocessor')
        parts = nn.ModuleList([self.preprocessor, self.backbone])
        about = [settings, _source_digests(parts), self.bfloat16, self.preprocessor.device.type]
        state = hashlib.sha256(json.dumps(about, sort_keys=True, default=str).encode())
        for name, tensor in (*parts.named_parameters(), *parts.named_buffers()):
            state.update(name.encode())
            state.update(tensor_bytes(tensor))
        return state.hexdigest()

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Features:
        batch = self.preprocessor(dict(inputs=[pixels]), False)['inputs']
        was_training = self.backbone.training
        self.backbone.eval()
        with torch.autocast(batch.device.type, torch.bfloat16, enabled=self.bfloat16):
            maps = self.backbone(batch)
        self.backbone.train(was_training)
        if not isinstance(maps, tuple | list) or not all(isinstance(each, Tensor) and each.ndim == 4 for each in maps):
            raise UserError('feature_cache needs a backbone that returns a tuple of (B, C, H, W) maps')
        return Features(tuple(map(_halved, maps)), tuple(batch.shape[2:]))


def _source_digests(model: nn.Module) -> list[str]:
    """Of the files that define its classes, so that an edit to a user's own backbone counts."""
    found = set()
    for kind in {base for module in model.modules() for base in type(module).__mro__}:
        with suppress(TypeError, OSError):  # A class that is built in, or was typed at a prompt.
            found.add(digest(inspect.getfile(kind)))
    return sorted(found)
