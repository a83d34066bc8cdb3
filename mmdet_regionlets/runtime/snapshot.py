"""Whether a model may be replayed as a CUDA graph, and whether it has changed since it was recorded.

A graph repeats kernels on addresses. It sees new values in the weights, but runs no Python: no hook, no counter, no
branch on a value. So only modules known to need none are replayed, and any other change ends a graph's use.
"""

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


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def is_replayable(module: nn.Module) -> bool:
    """Whether its class is a known one, or says so with ``replayable = True``."""
    return getattr(module, 'replayable', type(module).__module__.startswith(_KNOWN))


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
        self._tensor_tables = [
            table for each in modules.values() for table in (each._parameters, each._buffers) if table
        ]
        # Live dicts beside copies of them. Comparing the two lists is quick, since equal values are the same objects.
        self._live: list[dict] = [model._modules]
        for each in modules.values():
            self._live += vars(each), each._modules, *(getattr(each, name) for name in _HOOKS)
        self._copies = [dict(table) for table in self._live]
        self._addresses = self._read_addresses()
        self._held = [(each, each.detach()) for each in self._tensors()]  # So that no id or address is used again.

    def _tensors(self) -> list[Tensor]:
        return [each for table in self._tensor_tables for each in table.values() if each is not None]

    def _read_addresses(self) -> list[tuple]:
        return [(id(each), each.data_ptr(), each.requires_grad) for each in self._tensors()]

    def has_its_tensors(self) -> bool:
        return self._addresses == self._read_addresses()

    def is_current(self) -> bool:
        try:
            return self._live == self._copies and self.has_its_tensors()
        except (RuntimeError, ValueError):  # An attribute that is a tensor or an array was replaced.
            return False
