"""Whether mixed precision is worth running on this machine."""

import sys

from mmengine import dist

from ..compat import cpu_amp
from .devices import choose_device

NO_BF16 = 'this CPU has no bf16, so --amp runs in fp32'
NOT_ON_MPS = 'mmengine has no mixed precision on mps, so --amp runs in fp32'


def use_amp(asked: bool, device: str | None = None) -> bool:
    """Whether mixed precision runs. On a CPU without bf16 it would only be slower."""
    if not asked:
        return False
    kind = choose_device(device).type
    if kind == 'mps' or (kind == 'cpu' and not cpu_amp.has_bfloat16()):
        if dist.is_main_process():
            print(f'warning: {NOT_ON_MPS if kind == "mps" else NO_BF16}', file=sys.stderr)
        return False
    return True
