"""Adding a model's files to a zoo folder."""

import re
import shutil
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from ..errors import UserError
from ..paths import StrPath, digest, replacing
from .index import FORMAT, INDEX, is_url, read_yaml, read_zoo, user_zoo
from .weights import HASH_DIGITS


def writable_zoo(zoo: StrPath | None, name: str) -> Path:
    if is_url(location := user_zoo(zoo)):
        raise UserError(f'cannot publish to {location}; pass --zoo with a folder, and then serve or upload that')
    if not re.fullmatch(r'\w[\w.+-]{0,149}', name):
        raise UserError(f'{name!r} cannot be a zoo name; pass --name with letters, digits and ._+-')
    if Path(location, INDEX).exists():
        read_zoo(location)  # An index that cannot be read is not written over.
    return Path(location)


def add_model(zoo: Path, name: str, weights: Path, config: str, log: str, about: dict[str, Any]) -> dict[str, Any]:
    """The new entry. The index is written last, so it never points at a file that is not whole."""
    sha256 = digest(weights)
    stem = f'{name}-{sha256[:HASH_DIGITS]}'
    entry = dict(Name=name, Config=f'{stem}.py', Weights=f'{stem}.pth', SHA256=sha256, Log=f'{stem}.jsonl', **about)
    zoo.mkdir(parents=True, exist_ok=True)
    with FileLock(zoo / '.lock'):
        index: dict[str, Any] = read_yaml(str(zoo / INDEX)) if (zoo / INDEX).exists() else {'Format': FORMAT}
        models = index.get('Models') or []
        if any(model.get('Name') == name and model.get('SHA256') != sha256 for model in models):
            raise UserError(f'{zoo} already has other weights named {name}; pass another --name')
        with replacing(zoo / entry['Weights']) as partial:
            shutil.copyfile(weights, partial)
        index['Models'] = [*(model for model in models if model.get('Name') != name), entry]
        listing = yaml.safe_dump(index, sort_keys=False, allow_unicode=True)
        for file, text in ((entry['Config'], config), (entry['Log'], log), (INDEX, listing)):
            with replacing(zoo / file) as partial:
                partial.write_text(text, encoding='utf-8')
    return entry
