"""The one error that users see, and the helpers that word it."""

import difflib
import errno
import importlib.util
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_HEADLESS_OPENCV = 'opencv-contrib-python-headless'


class UserError(ValueError):
    """A mistake in the user's files or settings. The message is one line, with the cause and the fix."""


class Terminated(KeyboardInterrupt):
    """SIGTERM stopped a run, as Ctrl-C would."""


def suggestion(name: str, known: Iterable[str], likeness: float = 0.5) -> str:
    """Words to add to a message about an unknown name, or nothing where no known name is near."""
    spellings = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), spellings, n=1, cutoff=likeness)
    return f' (did you mean {spellings[near[0]]!r}?)' if near else ''


def counted(count: int, noun: str) -> str:
    """Such as ``1 image`` or ``2 images``."""
    return f'{count} {noun}' + 's' * (count != 1)


@contextmanager
def building(what: str) -> Iterator[None]:
    """Registries report a wrong name or setting in a config with these exceptions."""
    try:
        yield
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, AssertionError) as error:
        cause = str(error.args[0] if error.args else type(error).__name__).partition(' Please check')[0]
        raise UserError(f"cannot build the config's {what}: {cause}") from error


@contextmanager
def needing_space(folder: object, advice: str) -> Iterator[None]:
    """A full disk or quota while writing into ``folder`` is for the user to mend."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(f'cannot write in {folder} ({error.strerror}); {advice}') from error


class BrokenInstall(ImportError):
    """A dependency cannot be loaded. The message is one line, with the command that repairs it."""


@contextmanager
def needing_opencv() -> Iterator[None]:
    """Two builds of OpenCV fill one folder. An installer may leave the one that needs a desktop's libraries."""
    try:
        yield
    except ImportError as error:
        library, found, _ = str(error).partition(': cannot open shared object file')
        if error.name != 'cv2' or not found:
            raise
        raise BrokenInstall(
            f'this build of OpenCV needs {library}, which is missing; put the headless build over it: {_reinstall()}'
        ) from error


def _reinstall() -> str:
    """An environment that uv has made has no pip."""
    if importlib.util.find_spec('pip'):
        words = [sys.executable, '-m', 'pip', 'install', '--force-reinstall']
    else:
        words = ['uv', 'pip', 'install', '--python', sys.executable, '--reinstall']
    return shlex.join([*words, '--no-deps', _HEADLESS_OPENCV])
