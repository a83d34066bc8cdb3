"""Settings for the libraries in the command's own process. A program that imports the package gets none of them."""

import getpass
import os
import warnings

from ..paths import cache_folder, can_write


def prepare_process() -> None:
    """Call this before PyTorch, matplotlib or MMDetection is imported."""
    # MMDetection's docstrings warn whenever they are compiled: in a read-only install by uv, at every start.
    warnings.filterwarnings('ignore', category=SyntaxWarning, module=r'.*\bmmdet\b')
    _name_the_user()
    _give_matplotlib_a_folder()


def _name_the_user() -> None:
    """A container's user may have only a number. With PyTorch 2.10, torchvision then cannot be imported."""
    try:
        getpass.getuser()
    except (KeyError, OSError):
        if hasattr(os, 'getuid'):
            os.environ['USER'] = f'uid_{os.getuid()}'


def _give_matplotlib_a_folder() -> None:
    """In a read-only home, matplotlib would warn and list all fonts again at every start."""
    folders = os.environ.get('XDG_CACHE_HOME') or '~/.cache', os.environ.get('XDG_CONFIG_HOME') or '~/.config'
    writable = all(can_write(os.path.expanduser(f'{folder}/matplotlib')) for folder in folders)
    if not writable and 'MPLCONFIGDIR' not in os.environ:
        os.environ['MPLCONFIGDIR'] = str(cache_folder('matplotlib'))
