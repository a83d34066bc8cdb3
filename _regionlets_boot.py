"""The two entries that must not import MMDetection, as ``import mmdet_regionlets`` does."""

import gc
import importlib.util
import os
import sys
import warnings
from importlib.machinery import ModuleSpec

registration_deferred = False


def command() -> int:
    """The ``regionlets`` command. Verbs that need the models register them when they run."""
    global registration_deferred
    registration_deferred = True
    gc.disable()  # Until the verb is imported; see `imported`.
    from mmdet_regionlets.cli import main

    sys.stdout.reconfigure(errors='backslashreplace')  # type: ignore[union-attr]  # Names that the terminal lacks.
    # MMDetection's docstrings warn whenever they are compiled: in a read-only install by uv, at every start.
    warnings.filterwarnings('ignore', category=SyntaxWarning, module=r'.*\bmmdet\b')
    _house_matplotlib()
    return main()


def _house_matplotlib() -> None:
    """In a read-only home, matplotlib would warn and list all fonts again at every start."""
    from mmdet_regionlets.paths import cache_folder, can_write

    folders = os.environ.get('XDG_CACHE_HOME') or '~/.cache', os.environ.get('XDG_CONFIG_HOME') or '~/.config'
    writable = all(can_write(os.path.expanduser(f'{folder}/matplotlib')) for folder in folders)
    if not writable and 'MPLCONFIGDIR' not in os.environ:
        os.environ['MPLCONFIGDIR'] = str(cache_folder('matplotlib'))


def imported() -> None:
    """Exempt the command's modules from garbage collection, which would walk them again and again, for a second."""
    if registration_deferred and not gc.isenabled():
        gc.freeze()
        gc.enable()


def ext_spec() -> ModuleSpec | None:
    """The stand-in for ``mmcv._ext``, which is asked for while mmcv is half imported."""
    path = os.path.join(os.path.dirname(__file__), 'mmdet_regionlets', 'compat', 'mmcv_ext.py')
    return importlib.util.spec_from_file_location('mmcv._ext', path)
