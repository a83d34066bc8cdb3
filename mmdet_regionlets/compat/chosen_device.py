"""Gap: mmengine picks its device once, when it is imported, and has no setting for another."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from mmengine.device import utils as mmengine_devices


@contextmanager
def mmengine_on(device: torch.device) -> Iterator[None]:
    """Within this, mmengine puts models, data and autocast on ``device``. It holds for the whole process."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(mmengine_devices, 'DEVICE', device.type))
        if device.type != 'cuda' and torch.cuda.is_available():
            # Loggers, samplers, loaders and optimizers each call `is_available` themselves, and would start CUDA.
            stack.enter_context(patch.object(torch.cuda, 'is_available', lambda: False))
        if device.type != 'cpu' and device.index is not None:  # mmengine knows 'cuda', but not which card.
            stack.enter_context(torch.accelerator.device_index(device.index))
        yield
