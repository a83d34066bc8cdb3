import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in the user's files or settings. The message is one line, with the cause and the fix."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Words to add to a message about an unknown name, or nothing where no known name is near."""
    spellings = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), spellings, n=1, cutoff=0.5)
    return f' (did you mean {spellings[near[0]]!r}?)' if near else ''
