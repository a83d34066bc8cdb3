"""Gap: an inferencer finds models by name only in a hard-coded table of packages."""

from mmengine.config import Config
from mmengine.infer import BaseInferencer
from mmengine.registry import DefaultScope

from ..errors import UserError, suggestion
from ..zoo.fetching import is_url
from ..zoo.weights import fetch, with_weights

_SCOPE = 'mmdet_regionlets'
_stock = BaseInferencer._load_model_from_metafile


def _load_model_from_metafile(self: BaseInferencer, model: str) -> tuple[Config, str]:
    if self.scope != _SCOPE:
        return _stock(self, model)
    # The inferencer has just made `_SCOPE` the default scope, but this package's modules are registered under 'mmdet'.
    DefaultScope.get_instance(f'mmdet-{len(DefaultScope._instance_dict)}', scope_name='mmdet')
    self.scope = 'mmdet'
    if not (entry := next((entry for entry in with_weights() if entry.name == model), None)):
        raise UserError(f'{model} is no published name{suggestion(model, (each.name for each in with_weights()))}')
    if is_url(entry.config):  # A config is a program, so none is run straight from a server.
        raise UserError(f'{model} lies on a server; download its zoo, and name that folder in REGIONLETS_ZOO')
    return Config.fromfile(entry.config), str(fetch(entry))


BaseInferencer._load_model_from_metafile = _load_model_from_metafile
