"""Whether mixed precision is worth running on this machine."""

import sys

from mmengine import dist
from mmengine.device import get_device

from ..compat import cpu_amp

NO_BF16 = 'this CPU has no bf16, so --amp runs in fp32'


def use_amp(asked: bool, device: str | None = None) -> bool:
    """Whether mixed precision runs. On a CPU without bf16 it would only be slower."""
    if asked and (device or get_device()) == 'cpu' and not cpu_amp.has_bfloat16():
        if dist.is_main_process():
            print(f'warning: {NO_BF16}', file=sys.stderr)
        return False
    return asked
