"""From what a user calls the weights to a local file."""

import os
import re
import shutil
from pathlib import Path

from ..errors import UserError, suggestion
from ..paths import ROOT, StrPath, digest, replacing
from ..run_folder import best_checkpoint
from .index import Entry, is_url, open_location, published, read_zoo

HASH_DIGITS = 16  # Of the SHA-256, in a published file's name.
_HASHED_NAME = re.compile(rf'.*-([0-9a-f]{{{HASH_DIGITS}}})\.pth')


def _verify(path: Path, expected: str, origin: StrPath) -> Path:
    if not digest(path).startswith(expected):
        raise UserError(f'{origin} does not match its SHA-256: it was damaged or changed. Publish or fetch it again')
    return path


def _fetch(entry: Entry) -> Path:
    location, expected = str(entry.weights), str(entry.sha256)
    if not re.fullmatch('[0-9a-f]{64}', expected):
        raise UserError(f'the zoo gives {entry.name} no valid SHA256')
    if not is_url(location):
        return _verify(Path(location), expected, location)
    cached = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache', 'mmdet-regionlets', f'{expected}.pth')
    if not cached.exists() or digest(cached) != expected:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with replacing(cached) as partial:
            with open_location(location) as source, partial.open('wb') as target:
                shutil.copyfileobj(source, target)
            _verify(partial, expected, location)
    return cached


def find_weights(weights: StrPath, zoo: StrPath | None = None) -> Path:
    """A file, a run folder's best checkpoint, or a published name. Published files have their hash checked."""
    path = Path(weights).expanduser()
    if path.is_file():
        return _verify(path, match[1], path) if (match := _HASHED_NAME.fullmatch(path.name)) else path
    if path.is_dir() and any(path.glob('*.pth')):
        return best_checkpoint(path)
    entries = {entry.name: entry for entry in published(zoo) if entry.weights}
    if str(weights) in entries:
        return _fetch(entries[str(weights)])
    if path.is_dir():
        return best_checkpoint(path)
    if any(entry.name == str(weights) for entry in read_zoo(ROOT)):
        raise UserError(f'{weights} is a config with no published weights; train it: regionlets train {weights}')
    raise UserError(f'{weights} is not a file, a run folder or a published name{suggestion(str(weights), entries)}')
