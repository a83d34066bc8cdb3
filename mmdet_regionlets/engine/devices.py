"""The one place that picks and checks the device, for every verb."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.device import get_device

from ..compat.chosen_device import mmengine_on
from ..errors import UserError


def choose_device(name: str | int | torch.device | None = None) -> torch.device:
    """The device of that name, if this machine has it. A bare number is a CUDA device.

    The default is mmengine's accelerator, or else the CPU. Apple's ``mps`` is used only when it is named: it has no
    float64, none of this package's kernels, and no mixed precision under mmengine.
    """
    if name is None:
        name = 'cpu' if get_device() == 'mps' else get_device()
    try:
        device = torch.device(f'cuda:{name}' if str(name).isdecimal() else name)
    except (RuntimeError, TypeError):
        raise _refusal(name, 'PyTorch knows no such name') from None
    if device.type == 'cpu':
        return torch.device('cpu')
    module = getattr(torch, device.type, None)
    if module is None or not hasattr(module, 'is_available') or not module.is_available():
        raise _refusal(name, f'PyTorch finds no {device.type} device on this machine')
    if device.index is not None and device.index >= (count := module.device_count()):
        raise _refusal(name, f'the last one on this machine is {device.type}:{count - 1}')
    if device.type == 'cuda':
        _refuse_older_than_pytorch(device)
    return device


@contextmanager
def using_device(name: str | int | torch.device | None = None) -> Iterator[torch.device]:
    """Within this, the device of that name is the default: for `choose_device`, for a plan and for mmengine."""
    with mmengine_on(device := choose_device(name)):
        yield device


def _refuse_older_than_pytorch(device: torch.device) -> None:
    """Such a GPU counts as available, and then fails in the first operation."""
    built_for = [int(number) for number in re.findall(r'sm_(\d+)', ' '.join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability(device)
    if built_for and 10 * major + minor < min(built_for):
        raise UserError(
            f'this GPU is sm_{major}{minor}, and this build of PyTorch needs sm_{min(built_for)} or later; '
            'install a build for an older CUDA, or pass --device cpu'
        )


def _refusal(name: object, cause: str) -> UserError:
    others = 'cpu or cuda:0' if torch.cuda.is_available() else 'cpu'
    return UserError(f'cannot use the device {str(name)!r} ({cause}); try {others}')
