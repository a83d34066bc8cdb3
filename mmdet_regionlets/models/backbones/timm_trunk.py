"""Any timm model as a backbone, with its weights from the Hugging Face Hub; see docs/foundation-recipes.md."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...errors import UserError, suggestion

# What the configs' preprocessor subtracts and divides by, on a scale of 0 to 1.
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@MODELS.register_module()
class TimmTrunk(BaseModule):
    """The feature maps of a timm model, for RGB images that are normalised with ImageNet's mean and deviation.

    Building it downloads nothing. Only ``init_weights`` does, which training calls.

    Args:
        name: timm's name with the weights' tag, such as ``'resnet18.tv_in1k'``.
        out_indices: The stages, or a transformer's blocks, whose maps are returned. Later ones are left out.
        revision: The commit of the weights on the Hub. By default it is the newest.
        pretrained: Whether training starts from those weights.
        learning: The parts that learn, such as ``['blocks.11', 'norm']``, or True for all. The rest is frozen.
            Batch norms keep their statistics, and nothing is dropped at random.
        norm: Whether the model's final norm is applied to the maps, as is usual for a transformer.
        zoom: The model sees the images resized by this. With 14 / 16, patches of 14 pixels give a stride of 16.
        options: Further arguments of ``timm.create_model``.
    """

    is_init: bool

    def __init__(
        self, name: str, out_indices: Sequence[int], revision: str | None = None, pretrained: bool = True,
        learning: bool | str | Sequence[str] = False, norm: bool = False, zoom: float = 1.0,
        options: Mapping[str, Any] | None = None, init_cfg: None = None,
    ) -> None:  # fmt: skip
        if init_cfg or any(key.startswith(('pretrained', 'checkpoint')) for key in options or {}):
            raise UserError(
                "name and revision choose a TimmTrunk's weights, or load_from does; not init_cfg or options"
            )
        if not isinstance(zoom, int | float) or not 0 < zoom < 100:
            raise UserError(f'zoom must be a number between 0 and 100, not {zoom!r}')
        super().__init__()
        self.name, self.revision, self.pretrained, self.zoom = name, revision, pretrained, zoom
        self.out_indices, self.norm, self.options = tuple(out_indices), norm, dict(options or {})
        try:
            self.model = self._create().eval().requires_grad_(learning is True)
        except (AssertionError, IndexError, RuntimeError) as error:
            raise UserError(f'timm cannot build {name} with out_indices={self.out_indices}: {error}') from error
        for part in [] if isinstance(learning, bool) else [learning] if isinstance(learning, str) else learning:
            self._let_learn(part)
        mean, std = (torch.tensor(self.model.pretrained_cfg[key]).view(-1, 1, 1) for key in ('mean', 'std'))
        self.register_buffer('gain', torch.tensor(_IMAGENET_STD).view(-1, 1, 1) / std)
        self.register_buffer('shift', (torch.tensor(_IMAGENET_MEAN).view(-1, 1, 1) - mean) / std)

    def _create(self, **weights: Any) -> Any:
        import timm  # It takes a second, which other detectors need not wait for.

        if not timm.is_model(self.name):
            raise UserError(f'timm has no model {self.name!r}{suggestion(self.name, timm.list_pretrained())}')
        options = {**self.options, **weights}
        if not self.norm:
            options.update(features_only=True, out_indices=self.out_indices)
        try:  # A transformer otherwise takes images of one size alone.
            model = timm.create_model(self.name, **{'dynamic_img_size': True, **options})
        except TypeError:  # Other models have no such setting.
            model = timm.create_model(self.name, **options)
        if self.norm:
            if not (prune := getattr(model, 'prune_intermediate_layers', None)):
                raise UserError(f'timm cannot apply a final norm to the maps of {self.name}; set norm=False')
            self._kept = prune(self.out_indices, prune_norm=False)
        return model

    def _let_learn(self, part: str) -> None:
        parameters = {name.removeprefix('model.'): each for name, each in self.model.named_parameters()}
        if not (chosen := [each for name, each in parameters.items() if f'{name}.'.startswith(f'{part}.')]):
            parts = ', '.join(dict.fromkeys(name.partition('.')[0] for name in parameters))
            raise UserError(f'learning names {part!r}, which is no part of {self.name}; it has {parts}')
        for parameter in chosen:
            parameter.requires_grad_()

    def init_weights(self) -> None:
        if not self.pretrained or self.is_init:
            return
        if not (repository := self.model.pretrained_cfg.get('hf_hub_id')):
            raise UserError(f'timm has no weights of {self.name} on the Hub; choose others, or set pretrained=False')
        source = f'{repository}@{self.revision}' if self.revision else repository
        try:
            overlay = dict(hf_hub_id=source, source='hf-hub')
            trained = self._create(pretrained=True, pretrained_cfg_overlay=overlay)
        except (OSError, ValueError) as error:
            raise UserError(
                f'cannot get {source} from huggingface.co ({type(error).__name__}); check the revision and the '
                'network, or set HF_HOME to a cache that holds it'
            ) from error
        self.model.load_state_dict(trained.state_dict())
        self.is_init = True

    def train(self, mode: bool = True) -> 'TimmTrunk':
        super().train(mode)
        self.model.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if self.zoom != 1:
            images = F.interpolate(images, scale_factor=self.zoom, mode='bilinear')
        images = images * self.gain + self.shift
        if self.norm:
            return tuple(self.model.forward_intermediates(images, self._kept, norm=True, intermediates_only=True))
        maps = self.model(images)
        if getattr(self.model, 'output_fmt', None) == 'NHWC':
            return tuple(level.movedim(3, 1) for level in maps)
        return tuple(maps)


@MODELS.register_module()
class JoinedTrunks(BaseModule):
    """Several backbones on the same images. It returns the maps of each in turn, in the order of the arguments."""

    def __init__(self, fine: dict, coarse: dict, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        self.fine: nn.Module = MODELS.build(fine)
        self.coarse: nn.Module = MODELS.build(coarse)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return (*self.fine(images), *self.coarse(images))
