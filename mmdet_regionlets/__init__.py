"""Deep Regionlets and decoupled RoI pooling for MMDetection.

Importing the package registers its modules in ``mmdet.registry``. The verbs of the ``regionlets``
command are functions here: `train`, `test`, `predict`, `export`, `compare`, `study`, `check`, `publish`
and `list_zoo`.
"""

import importlib
import importlib.util
from typing import Any

import _regionlets_boot

from .errors import UserError as UserError
from .errors import needing_opencv

__version__ = '0.1.0'

_API = {
    'train': 'training',
    'test': 'testing',
    'predict': 'prediction',
    'Predictor': 'prediction',
    'export': 'exporting',
    'compare': 'comparing',
    'study': 'studying',
    'check': 'checking',
    'publish': 'publishing',
    'list_zoo': 'listing',
}


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(importlib.import_module(f'.apis.{_API[name]}', __name__), name)


# `ops` also runs where MMDetection is not installed.
if not _regionlets_boot.registration_deferred and importlib.util.find_spec('mmdet'):
    with needing_opencv():
        importlib.import_module('.engine', __name__)
