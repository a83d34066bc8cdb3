"""Making the channels that a neck expects follow a timm backbone which the user has chosen."""

from collections.abc import Sequence
from typing import Any

from mmengine.config import Config

from ..errors import UserError, building
from ..models import TimmTrunk
from .config_tree import UNSET, assign, lookup
from .request import Request

_TRUNKS = {
    'model.backbone': 'model.neck.in_channels',
    'model.backbone.fine': 'model.neck.fine_channels',
    'model.backbone.coarse': 'model.neck.coarse_channels',
}
"""Where a trunk may stand, and the setting that lists the channels of its maps."""
_PROBE = 'model.roi_head.probe_channels'


def follow_trunks(cfg: Config, request: Request) -> None:
    """Set the channels wherever the trunk was chosen later than they were. Those given with it stay as they are."""
    for place, channels in _TRUNKS.items():
        trunk = lookup(cfg, place)
        if not (isinstance(trunk, dict) and trunk.get('type') == 'TimmTrunk'):
            continue
        chosen = max(request.rank(f'{place}.{key}') for key in ('name', 'out_indices', 'options'))
        readers = (channels, _PROBE) if place.endswith('.coarse') else (channels,)
        if stale := [key for key in readers if lookup(cfg, key) != UNSET and request.rank(key) < chosen]:
            widths, strides = zip(*_map_shapes(trunk), strict=True)
            for key in stale:
                assign(cfg, key, widths[-1] if key == _PROBE else list(widths))
            if lookup(cfg, 'model.neck.type') == 'FPN':
                _require_strides(cfg, strides[cfg.model.neck.get('start_level', 0) :])


def _map_shapes(trunk: dict[str, Any]) -> list[tuple[int, float]]:
    with building('backbone'):
        settings = {key: value for key, value in trunk.items() if key not in ('type', '_scope_', '_delete_', 'preload')}
        return TimmTrunk(**settings).map_shapes()


def _require_strides(cfg: Config, strides: Sequence[float]) -> None:
    """With other strides the detector would train, and read each box in the wrong place."""
    expected = lookup(cfg, 'model.rpn_head.anchor_generator.strides')
    if expected != UNSET and any(given != wanted for given, wanted in zip(strides, expected, strict=False)):
        raise UserError(
            f"the backbone's maps have the strides {[round(stride) for stride in strides]}, but the anchors' are "
            f'{list(expected)}; choose other out_indices'
        )
