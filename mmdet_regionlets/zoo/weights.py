"""From what a user calls the weights to a local file."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import UserError, suggestion
from ..paths import ROOT, StrPath
from ..run_folder import best_checkpoint
from .fetching import fetch_weights, verify
from .index import Entry, published, read_zoo, shipped

HASH_DIGITS = 16  # Of the SHA-256, in a published file's name.
_HASHED_NAME = re.compile(rf'.*-([0-9a-f]{{{HASH_DIGITS}}})\.pth')


def with_weights(zoo: StrPath | None = None) -> Iterator[Entry]:
    """The entries that have weights, in the order in which a name is looked up.

    A zoo that is named comes before the package's own. The default zoo comes after it, and is read only if needed.
    """
    if not zoo:
        yield from shipped()
    yield from (entry for entry in published(zoo) if entry.weights)
    if zoo:
        yield from shipped()


def fetch(entry: Entry) -> Path:
    if entry.sha256 is not None and not re.fullmatch('[0-9a-f]{64}', entry.sha256):
        raise UserError(f'the zoo gives {entry.name} no valid SHA256')
    return fetch_weights(str(entry.weights), entry.sha256 or '')


def find_weights(weights: StrPath, zoo: StrPath | None = None) -> Path:
    """A file, a run folder's best checkpoint, or a published name. Published files have their hash checked.

    A run's config names a published file by its path on one machine. Elsewhere it is found by the hash in that name.
    """
    path = Path(weights).expanduser()
    hashed = _HASHED_NAME.fullmatch(path.name)
    if path.is_file():
        return verify(path, hashed[1], path) if hashed else path
    if path.is_dir() and any(path.glob('*.pth')):
        return best_checkpoint(path)
    names = []
    for entry in with_weights(zoo):
        if entry.name == str(weights) or (hashed and (entry.sha256 or '').startswith(hashed[1])):
            return fetch(entry)
        names.append(entry.name)
    if path.is_dir():
        return best_checkpoint(path)
    if any(entry.name == str(weights) for entry in read_zoo(ROOT)):
        raise UserError(f'{weights} is a config with no published weights; train it: regionlets train {weights}')
    hint = suggestion(str(weights), names)
    raise UserError(f'the weights {weights} do not exist: that is not a file, a run folder or a published name{hint}')
