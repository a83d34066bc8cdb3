"""Gap: ``package::path`` in ``_base_`` works only for a hard-coded table of packages."""

from mmengine.config import Config

from ..paths import ROOT

_PREFIX = 'mmdet_regionlets::'
_stock = Config._get_cfg_path


def _get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
    if cfg_path.startswith(_PREFIX):
        # The scope is None, because this package registers its modules in MMDetection's own registries.
        return str(ROOT / 'configs' / cfg_path.removeprefix(_PREFIX)), None
    return _stock(cfg_path, filename)


Config._get_cfg_path = staticmethod(_get_cfg_path)
