"""Any timm model as a backbone, with its weights from the Hugging Face Hub; see docs/foundation-recipes.md."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...errors import UserError, suggestion
from ...zoo.hub import reaching_hub
from ...zoo.hub_cache import with_hub_cache

# What the configs' preprocessor subtracts and divides by, on a scale of 0 to 1.
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
REFERENCE = 'hub_weights'
"""In a ``state_dict``, the entry of a trunk that stands for the tensors that it has from the Hub."""


class HubWeights(NamedTuple):
    name: str
    """timm's."""
    repository: str
    revision: str | None

    @classmethod
    def of(cls, reference: Any) -> 'HubWeights':
        """Those that a file refers to."""
        fields = [reference.get(key) for key in cls._fields] if isinstance(reference, dict) else [None]
        if not all(isinstance(field, str) for field in fields) or not (source := cls._make(fields)).is_pinned:
            raise UserError('these weights do not name their trunk by repository and commit; copy the file again')
        return source

    @property
    def is_pinned(self) -> bool:
        return bool(re.fullmatch('[0-9a-f]{40}', self.revision or ''))

    def __str__(self) -> str:
        return f'{self.repository}@{self.revision}' if self.revision else self.repository


class _ZerosForRandom(TorchFunctionMode):
    """In this thread, initialisers write zeros. Drawing a transformer's weights takes far longer than loading them."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, '__name__', '') not in ('uniform_', 'normal_', 'kaiming_uniform_', 'erfinv_'):
            return func(*args, **kwargs)
        tensor = args[0] if args else kwargs['tensor']
        tensor.detach().zero_()
        return tensor


def _known(name: str) -> str:
    import timm

    if not timm.is_model(name):
        raise UserError(f'timm has no model {name!r}{suggestion(name, timm.list_pretrained())}')
    return name


@MODELS.register_module()
class TimmTrunk(BaseModule):
    """The feature maps of a timm model, for RGB images that are normalised with ImageNet's mean and deviation.

    It reads the Hub in ``init_weights``, which training calls, and when it loads weights that refer to the Hub.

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
        preload: Whether it is built straight from the Hub's weights. Published configs set this, to load sooner.
    """

    is_init: bool

    def __init__(
        self, name: str, out_indices: Sequence[int], revision: str | None = None, pretrained: bool = True,
        learning: bool | str | Sequence[str] = False, norm: bool = False, zoom: float = 1.0,
        options: Mapping[str, Any] | None = None, init_cfg: None = None, preload: bool = False,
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
        self._loaded: HubWeights | None = None
        """The weights on the Hub that the frozen tensors are known to equal."""
        try:
            if preload:
                self._loaded = self.hub_weights()
            with _ZerosForRandom() if preload else nullcontext():
                self.model = self._create(self._loaded).eval().requires_grad_(learning is True)
        except (AssertionError, IndexError, RuntimeError) as error:
            raise UserError(f'timm cannot build {name} with out_indices={self.out_indices}: {error}') from error
        for part in [] if isinstance(learning, bool) else [learning] if isinstance(learning, str) else learning:
            self._let_learn(part)
        mean, std = (torch.tensor(self.model.pretrained_cfg[key]).view(-1, 1, 1) for key in ('mean', 'std'))
        self.register_buffer('gain', torch.tensor(_IMAGENET_STD).view(-1, 1, 1) / std)
        self.register_buffer('shift', (torch.tensor(_IMAGENET_MEAN).view(-1, 1, 1) - mean) / std)

    def _create(self, source: HubWeights | None) -> Any:
        """timm's model, with the weights of ``source`` if one is given."""
        import timm  # It takes a second, which other detectors need not wait for.

        name, options = _known(source.name if source else self.name), dict(self.options)
        if source:
            options.update(pretrained=True, pretrained_cfg_overlay=dict(hf_hub_id=str(source), source='hf-hub'))
        if not self.norm:
            options.update(features_only=True, out_indices=self.out_indices)

        def create() -> Any:
            try:  # A transformer otherwise takes images of one size alone.
                return timm.create_model(name, **{'dynamic_img_size': True, **options})
            except TypeError:  # Other models have no such setting.
                return timm.create_model(name, **options)

        with reaching_hub(str(source)) if source else nullcontext():
            model = with_hub_cache(create) if source else create()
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

    def hub_weights(self) -> HubWeights:
        """Those that its settings name."""
        import timm

        if not (repository := getattr(timm.get_pretrained_cfg(_known(self.name)), 'hf_hub_id', None)):
            raise UserError(f'timm has no weights of {self.name} on the Hub; choose others, or set pretrained=False')
        return HubWeights(self.name, repository, self.revision)

    def fetch(self, source: HubWeights) -> dict[str, Tensor]:
        """The tensors of ``source``, as this trunk's model has them. Any that the Hub lacks are not random."""
        with _ZerosForRandom():
            return self._create(source).state_dict()

    def init_weights(self) -> None:
        if not self.pretrained or self.is_init:
            return
        source = self.hub_weights()
        self.model.load_state_dict(self._create(source).state_dict())
        self._loaded, self.is_init = source, True

    def complete(self, state: dict[str, Any], prefix: str) -> None:
        """In ``state``, replace this trunk's reference to the Hub, if it has one, by the tensors that it stands for."""
        if prefix + REFERENCE not in state:
            return
        source, prefix = HubWeights.of(state.pop(prefix + REFERENCE)), f'{prefix}model.'
        if source.name.partition('.')[0] != self.name.partition('.')[0]:
            raise UserError(f'these weights do not fit this model: their trunk is {source.name}, not {self.name}')
        lacking = {
            key: each for key, each in self.model.state_dict(keep_vars=True).items() if prefix + key not in state
        }
        is_at_hand = source == self._loaded and not any(each.requires_grad for each in lacking.values())
        tensors = lacking if is_at_hand else self.fetch(source)
        state.update({prefix + key: tensors[key].detach() for key in lacking})

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """PyTorch's and mmengine's loaders both come here, before they load the timm model."""
        self.complete(state_dict, prefix)
        self._loaded = None
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def map_shapes(self) -> list[tuple[int, float]]:
        """The channels and the stride of each map."""
        about = self.model.feature_info
        levels = [about[index] for index in self._kept] if self.norm else about.get_dicts()
        return [(level['num_chs'], level['reduction'] / self.zoom) for level in levels]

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
