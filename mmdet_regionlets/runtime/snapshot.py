"""Whether a model may be replayed as a CUDA graph, and whether it has changed since it was recorded.

A graph repeats kernels on addresses. It sees new values in the weights, but runs no Python: no hook, no counter, no
branch on a value. So only modules known to need none are replayed, and any other change ends a graph's use.
"""

import itertools
import operator
from collections.abc import Iterator

from torch import Tensor, nn

# Where the modules are defined whose forward passes only launch kernels.
_KNOWN = (
    'torch.nn.modules.',
    'mmcv.cnn.bricks.conv_module',
    'mmcv.cnn.bricks.wrappers',
    'mmengine.model.base_module',
    'mmdet.models.backbones.resnet',
    'mmdet.models.backbones.resnext',
    'mmdet.models.layers.res_layer',
    'mmdet.models.necks.fpn',
    'mmdet.models.necks.pafpn',
    'mmdet.models.dense_heads.rpn_head',
    'mmdet.models.roi_heads.standard_roi_head',
    'mmdet.models.roi_heads.shared_heads.res_layer',
    'mmdet.models.roi_heads.bbox_heads.bbox_head',
    'mmdet.models.roi_heads.bbox_heads.convfc_bbox_head',
    'mmdet.models.losses.',
    'mmdet_regionlets.models.',
    'mmdet_regionlets.runtime.',
)
HOOKED = 'has a hook'
_HOOKS = ('_forward_hooks', '_forward_pre_hooks', '_backward_hooks', '_backward_pre_hooks')
_learns = operator.attrgetter('requires_grad')


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def is_known(module: nn.Module) -> bool:
    return type(module).__module__.startswith(_KNOWN)


def is_replayable(module: nn.Module) -> bool:
    """Whether its class is a known one, or says so with ``replayable = True``."""
    return getattr(module, 'replayable', is_known(module))


def _obstacle(module: nn.Module) -> str | None:
    if not is_replayable(module):
        return 'does not set replayable = True'
    if has_hooks(module) or 'forward' in vars(module):
        return HOOKED
    if getattr(module, 'with_cp', False):
        return 'uses checkpointing'
    updates_statistics = isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training
    if updates_statistics and (isinstance(module, nn.SyncBatchNorm) or module.momentum is None):
        return 'reads its statistics back from the device'
    return None


class Snapshot:
    """The settings, submodules, hooks and addresses of some modules, as they are now.

    Attributes:
        obstacle: Why they cannot be replayed, or None.
        weights: Their parameters that learn, by name.
    """

    def __init__(self, model: nn.Module, parts: list[str]) -> None:
        modules = {name: each for part in parts for name, each in getattr(model, part).named_modules(prefix=part)}
        reasons = (
            f'{name} ({type(each).__name__}) {why}' for name, each in modules.items() if (why := _obstacle(each))
        )
        self.obstacle = next(reasons, None)
        self.weights: dict[str, Tensor] = {name: each for name, each in model.named_parameters() if each.requires_grad}
        # This is checked before every replay, so each check below is one call that loops in C.
        self._tensor_tables = [table for each in modules.values() for table in (each._parameters, each._buffers)]
        self._hook_tables = [getattr(each, name) for each in modules.values() for name in _HOOKS]
        self._settings = [
            model._modules,
            *(table for each in modules.values() for table in (vars(each), each._modules)),
        ]
        self._settings_then = [dict(table) for table in self._settings]
        self._hooks_then = sum(map(len, self._hook_tables))
        self._tensors = [each for each in self._slots() if each is not None]
        self._storages = [each.detach() for each in self._tensors]  # Held, so that no address is used again.
        self._tensors_then = self._describe_tensors()

    def _slots(self) -> Iterator[Tensor | None]:
        return itertools.chain.from_iterable(map(dict.values, self._tensor_tables))

    def _describe_tensors(self) -> tuple[list, ...]:
        return [*map(id, self._slots())], [*map(Tensor.data_ptr, self._tensors)], [*map(_learns, self._tensors)]

    def has_its_tensors(self) -> bool:
        return self._tensors_then == self._describe_tensors()

    def is_current(self) -> bool:
        try:
            same_settings = self._settings == self._settings_then
        except (RuntimeError, ValueError):  # An attribute that is a tensor or an array was replaced.
            return False
        return same_settings and self._hooks_then == sum(map(len, self._hook_tables)) and self.has_its_tensors()
