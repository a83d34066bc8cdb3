"""Gap: mmengine looks for ``mmcv._ext`` with ``pkgutil.find_loader``, which Python 3.14 has removed.

The module that calls it uses nothing else of ``pkgutil``, and only compares the result with None.
"""

import importlib.util
from types import SimpleNamespace

from mmengine.utils.dl_utils import misc

misc.pkgutil = SimpleNamespace(find_loader=importlib.util.find_spec)
