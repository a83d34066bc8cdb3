"""Refusing weights that hold NaN or an infinity. A detector with those finds nothing, and gives no error."""

from typing import Any

import torch

from ..errors import UserError
from ..paths import StrPath


def require_finite(checkpoint: dict[str, Any], source: StrPath) -> None:
    for name, tensor in checkpoint['state_dict'].items():
        if isinstance(tensor, torch.Tensor) and not tensor.isfinite().all():
            raise UserError(
                f'the weights in {source} are not finite ({name}); use an earlier checkpoint, or train at a lower rate'
            )
