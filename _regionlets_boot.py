"""The two entries that must not import MMDetection, as ``import mmdet_regionlets`` does."""

import gc
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec

registration_deferred = False


def command() -> int:
    """The ``regionlets`` command. Verbs that need the models register them when they run."""
    global registration_deferred
    registration_deferred = True
    gc.disable()  # Until the verb is imported; see `imported`.
    from mmdet_regionlets.cli import main
    from mmdet_regionlets.cli.process import prepare_process

    sys.stdout.reconfigure(errors='backslashreplace')  # type: ignore[union-attr]  # Names that the terminal lacks.
    prepare_process()
    return main()


def imported() -> None:
    """Exempt the command's modules from garbage collection, which would walk them again and again, for a second."""
    if registration_deferred and not gc.isenabled():
        gc.freeze()
        gc.enable()


def ext_spec() -> ModuleSpec | None:
    """The stand-in for ``mmcv._ext``, which is asked for while mmcv is half imported."""
    path = os.path.join(os.path.dirname(__file__), 'mmdet_regionlets', 'compat', 'mmcv_ext.py')
    return importlib.util.spec_from_file_location('mmcv._ext', path)
