"""Gap: mmengine cannot load weights from the Hugging Face Hub, and passes over tensors that do not load.

This adds ``init_cfg=dict(type='Pretrained', checkpoint='hf://OWNER/NAME')``.
"""

from collections.abc import Sequence
from typing import Any

from mmengine.model import PretrainedInit, update_init_info
from mmengine.registry import WEIGHT_INITIALIZERS
from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from ..errors import UserError
from ..zoo.hub import SCHEME, hub_file


@CheckpointLoader.register_scheme(prefixes=SCHEME)
def load_from_hub(name: str, map_location: Any = None) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    return load_file(hub_file(f'{name}/model.safetensors'))


@WEIGHT_INITIALIZERS.register_module(name='Pretrained', force=True)
class HubPretrainedInit(PretrainedInit):
    """mmengine's initializer, but for ``hf://`` every tensor of the module must load.

    Args:
        fresh: Parts of the names of tensors that the checkpoint is not expected to hold.
    """

    def __init__(self, checkpoint: str, *args: Any, fresh: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(checkpoint, *args, **kwargs)
        self.fresh = ('num_batches_tracked', *fresh)

    def __call__(self, module: nn.Module) -> None:
        if not str(self.checkpoint).startswith(SCHEME):
            super().__call__(module)
            return
        stored = load_from_hub(self.checkpoint)
        prefix = self.prefix.rstrip('.') + '.' if self.prefix else ''
        state = module.state_dict()
        for name, own in state.items():
            if any(part in name for part in self.fresh):
                continue
            tensor = stored.get(prefix + name)
            if tensor is not None and (tensor.ndim, own.ndim) == (4, 2):
                tensor = tensor.flatten(1)  # timm stores VGG's FC layers as convolutions.
            if tensor is None or tensor.shape != own.shape:
                raise UserError(
                    f'{self.checkpoint} has no {prefix + name} of shape {tuple(own.shape)} for '
                    f'{type(module).__name__}; set init_cfg.checkpoint to weights of this architecture'
                )
            state[name] = tensor
        module.load_state_dict(state)
        if hasattr(module, '_params_init_info'):
            update_init_info(module, init_info=self._get_init_info())
