"""Adding a model's files to a zoo folder."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import UserError
from ..paths import StrPath, digest, replacing
from .fetching import is_url
from .index import FORMAT, INDEX, read_yaml, read_zoo, user_zoo
from .results import index_text, with_results
from .weights import HASH_DIGITS


def writable_zoo(zoo: StrPath | None, name: str) -> Path:
    if is_url(location := user_zoo(zoo)):
        raise UserError(f'cannot publish to {location}; pass --zoo with a folder, and then serve or upload that')
    if not re.fullmatch(r'\w[\w.+-]{0,149}', name):
        raise UserError(f'{name!r} cannot be a zoo name; pass --name with letters, digits and ._+-')
    if Path(location, INDEX).exists():
        read_zoo(location)  # An index that cannot be read is not written over.
    return Path(location)


def add_model(
    zoo: Path, name: str, weights: Path, config: str, log: str, about: dict[str, Any], modules: Sequence[Path] = ()
) -> dict[str, Any]:
    """The new entry. The index is written last, so it never points at a file that is not whole.

    ``modules`` are the Python files that the config imports. They go into a folder that is named like it.
    """
    sha256 = digest(weights)
    stem = f'{name}-{sha256[:HASH_DIGITS]}'
    entry = dict(Name=name, Config=f'{stem}.py', Weights=f'{stem}.pth', SHA256=sha256, Log=f'{stem}.jsonl', **about)
    if modules:
        entry['Modules'] = [f'{stem}/{module.name}' for module in modules]
    if (zoo / f'{name}.md').is_file():
        entry['README'] = f'{name}.md'
    if measured := entry.get('Measured'):
        entry['Results'] = with_results(dict(Measured=[*map(_headline, measured)]))['Results']
    zoo.mkdir(parents=True, exist_ok=True)
    with FileLock(zoo / '.lock'):
        index: dict[str, Any] = read_yaml(str(zoo / INDEX)) if (zoo / INDEX).exists() else {'Format': FORMAT}
        models = index.get('Models') or []
        if any(model.get('Name') == name and model.get('SHA256') != sha256 for model in models):
            raise UserError(f'{zoo} already has other weights named {name}; pass another --name')
        for source, file in zip((weights, *modules), (entry['Weights'], *entry.get('Modules', ())), strict=True):
            (zoo / file).parent.mkdir(exist_ok=True)
            with replacing(zoo / file) as partial:
                shutil.copyfile(source, partial)
        index['Models'] = [*(model for model in models if model.get('Name') != name), entry]
        for file, text in ((entry['Config'], config), (entry['Log'], log), (INDEX, index_text(index))):
            with replacing(zoo / file) as partial:
                partial.write_text(text, encoding='utf-8')
    return entry


def _headline(measured: dict[str, Any]) -> dict[str, Any]:
    """The mean scores alone, in percent, as metafiles give them."""
    scores = {key: value for key, value in measured['Metrics'].items() if 'mAP' in key and isinstance(value, float)}
    return {**measured, 'Metrics': {key: round(100 * value, 1) for key, value in scores.items()}}
