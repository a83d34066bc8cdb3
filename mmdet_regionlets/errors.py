"""The one error that users see, and the helpers that word it."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A mistake in the user's files or settings. The message is one line, with the cause and the fix."""


class Terminated(KeyboardInterrupt):
    """SIGTERM stopped a run, as Ctrl-C would."""


def suggestion(name: str, known: Iterable[str], likeness: float = 0.5) -> str:
    """Words to add to a message about an unknown name, or nothing where no known name is near."""
    spellings = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), spellings, n=1, cutoff=likeness)
    return f' (did you mean {spellings[near[0]]!r}?)' if near else ''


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
