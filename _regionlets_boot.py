"""The two entries that must not import MMDetection, as ``import mmdet_regionlets`` does."""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec

registration_deferred = False


def command() -> int:
    """The ``regionlets`` command. Verbs that need the models register them when they run."""
    global registration_deferred
    registration_deferred = True
    from mmdet_regionlets.cli import main

    sys.stdout.reconfigure(errors='backslashreplace')  # type: ignore[union-attr]  # Names that the terminal lacks.
    return main()


def ext_spec() -> ModuleSpec | None:
    """The stand-in for ``mmcv._ext``, which is asked for while mmcv is half imported."""
    path = os.path.join(os.path.dirname(__file__), 'mmdet_regionlets', 'compat', 'mmcv_ext.py')
    return importlib.util.spec_from_file_location('mmcv._ext', path)
