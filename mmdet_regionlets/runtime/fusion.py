"""Faster ``forward`` methods for stock modules. Parameters, buffers and their names stay as they are.

Only ordinary eager calls take the fast paths. A compiler, a tracer, a dispatch mode such as ``FlopCounterMode``, a
transform of ``torch.func`` and the ``meta`` device all see the plain modules.
"""

import torch
from mmdet.models.backbones.resnet import BasicBlock, Bottleneck, ResNet
from torch import Tensor, nn

from ..ops.backends import is_eager
from .layers import FusedConv2d, FusedLinear, shortcut, unit


class FusedBasicBlock(BasicBlock):
    def forward(self, x: Tensor) -> Tensor:
        if not is_eager(x):
            return super().forward(x)
        out = unit(self.conv1, self.norm1, self.relu, x)
        return unit(self.conv2, self.norm2, self.relu, out, shortcut(self, x))


class FusedBottleneck(Bottleneck):
    def forward(self, x: Tensor) -> Tensor:
        if not is_eager(x):
            return super().forward(x)
        out = unit(self.conv2, self.norm2, self.relu, unit(self.conv1, self.norm1, self.relu, x))
        return unit(self.conv3, self.norm3, self.relu, out, shortcut(self, x))


class FusedResNet(ResNet):
    output_layout = 'channels_last'

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if not is_eager(x):
            maps = super().forward(x)
            return maps if self.output_layout == 'channels_last' else tuple(level.contiguous() for level in maps)
        x, stages = self.maxpool(unit(self.conv1, self.norm1, self.relu, x)), []
        for index, name in enumerate(self.res_layers):
            x = getattr(self, name)(x)
            if index in self.out_indices:
                stages.append(x.contiguous(memory_format=getattr(torch, self.output_layout)))
        return tuple(stages)


_FUSED = {
    nn.Conv2d: FusedConv2d,
    nn.Linear: FusedLinear,
    BasicBlock: FusedBasicBlock,
    Bottleneck: FusedBottleneck,
    ResNet: FusedResNet,
}
_OTHER_FORMS = ('with_cp', 'with_plugins', 'deep_stem')


def _contiguous_inputs(_: nn.Module, inputs: tuple) -> tuple:
    return tuple(each.contiguous() if isinstance(each, Tensor) else each for each in inputs)


def accelerate(model: nn.Module, channels_last: bool = True, fuse: bool = True) -> nn.Module:
    """Speed up ``model``, in place.

    Args:
        channels_last: Whether all of it takes that layout. If not, only its ResNets are changed, and they
            hand on contiguous maps, since some stock heads call ``view`` on theirs.
        fuse: Whether to replace ``forward`` methods.
    """
    resnets = [each for each in model.modules() if type(each) is ResNet and not each.deep_stem and fuse]
    for part in [model] if channels_last else resnets:
        part.to(memory_format=torch.channels_last)
        for module in part.modules():
            if type(module).__module__.startswith('mmcv.ops'):  # Compiled mmcv ignores strides.
                module.register_forward_pre_hook(_contiguous_inputs)
                for parameter in module.parameters(recurse=False):
                    parameter.data = parameter.data.contiguous()
            elif fuse and type(module) in _FUSED and _is_plain(module):
                module.__class__ = _FUSED[type(module)]
            elif fuse and type(module).__module__.startswith('timm.'):
                from .timm_fusion import fuse_timm  # timm takes a second to import, and here it is imported already.

                fuse_timm(module)
    for resnet in resnets:
        resnet.output_layout = 'channels_last' if channels_last else 'contiguous_format'  # type: ignore[assignment]
    return model


def _is_plain(module: nn.Module) -> bool:
    if isinstance(module, nn.Conv2d):
        return module.padding_mode == 'zeros' and not isinstance(module.padding, str)
    return not any(getattr(module, name, False) for name in _OTHER_FORMS if (name, type(module)) != ('with_cp', ResNet))
