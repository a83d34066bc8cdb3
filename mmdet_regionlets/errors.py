import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A mistake in the user's files or settings. The message is one line, with the cause and the fix."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Words to add to a message about an unknown name, or nothing where no known name is near."""
    spellings = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), spellings, n=1, cutoff=0.5)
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
