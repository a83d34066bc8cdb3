"""Gap: ``package::path`` in ``_base_`` works only for a hard-coded table of packages."""

from mmengine.config import Config

from ..paths import ROOT

_PREFIX = 'mmdet_regionlets::'
_stock = Config._get_cfg_path


def _get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
    if cfg_path.startswith(_PREFIX):
        return str(ROOT / 'configs' / cfg_path.removeprefix(_PREFIX)), None  # No scope: all is in mmdet's.
    return _stock(cfg_path, filename)


Config._get_cfg_path = staticmethod(_get_cfg_path)
