"""The files that govern a YOLO set: Ultralytics' ``data.yaml`` and Darknet's ``obj.data``.

Each states the class names, and which images are in which split. Paths mean what they mean to those programs,
with the file's own folder in place of the working directory. A path from another machine is found by its end.
"""

import os
from dataclasses import dataclass, field
from typing import Any

import yaml

from .files import as_on_disk, is_inside, parent, read_lines, read_names, read_text, suffix
from .naming import IMAGE_FOLDERS, is_foreign, meaning
from .records import BadFile

SUFFIXES = ('.yaml', '.yml', '.data')
_MAX_BYTES = 1 << 20
_MAX_CLASSES = 100_000
_SPLIT_KEYS = ('train', 'val', 'validation', 'valid', 'test', 'default')  # 'default' is CVAT's name for training.
_NULLS = ('', '~', 'null', 'Null', 'NULL')


@dataclass
class Governor:
    path: str
    names: dict[int, str] = field(default_factory=dict)
    pose_values: int = 0
    """How many values of keypoints follow each box."""
    entries: list[tuple[str, str]] = field(default_factory=list)
    """(split, folder or list of images), for the paths that exist."""
    names_file: str | None = None
    faults: list[tuple[str, str]] = field(default_factory=list)
    """(severity, message). They count only if the file is used."""
    states_splits: bool = False
    base: str = ''
    """The folder that its relative paths start from."""

    @property
    def is_darknet(self) -> bool:
        return suffix(self.path) == '.data'


def _join(base: str, written: str) -> str:
    return as_on_disk(os.path.normpath(os.path.join(base, os.path.expanduser(written))))


def _ends(written: str) -> list[str]:
    """``b/c`` and ``c`` for ``a/b/c``. A bare ``images`` is no end of ``train/images``."""
    words = [word for word in written.split('/') if word not in ('', '.', '..')]
    last = len(words) - (len(words) > 1 and words[-1].lower() in IMAGE_FOLDERS and bool(meaning(words[-2])))
    return ['/'.join(words[start:]) for start in range(last)]


def _by_end(base: str, written: str) -> str | None:
    return next((path for end in _ends(written) if os.path.exists(path := _join(base, end))), None)


def _as_stated(base: str, written: str) -> list[str]:
    """Ultralytics drops one ``../`` from a path that does not exist, and Roboflow's exports rely on it."""
    paths = [_join(base, written), *([_join(base, written[3:])] if written.startswith('../') else [])]
    return [path for path in paths if os.path.exists(path)]


def _locate(governor: Governor, bases: list[str], stated: list[tuple[str, str]], settled: bool) -> None:
    """Fill in ``governor.entries`` from the first of ``bases`` that has any of them."""
    governor.states_splits = bool(stated)
    here = [(base, written) for base in bases for _, written in stated if not os.path.isabs(written)]
    working = next((base for base, written in here if _as_stated(base, written)), None)
    base = governor.base = working or bases[0]
    meant: dict[str, str] = {}
    for split, written in stated:
        found = _as_stated(base, written)
        if len(found) > 1 and not settled:
            fix = 'correct the path, or give this file itself as the data to take the first'
            governor.faults.append(('error', f'{split}: {written} can mean {found[0]} or {found[1]}; {fix}'))
        path = found[0] if found else _by_end(base, written) if is_foreign(written) or not working else None
        if path and (meant.setdefault(path, written) == written or found):
            governor.entries.append((split, path))
        else:  # Like Ultralytics, training does without the test split.
            severity = 'warning' if split == 'test' else 'error'
            governor.faults.append((severity, f'{split}: {written} does not exist; restore it, or correct the path'))


def _whole_number(text: Any, what: str) -> int:
    if not isinstance(text, str) or not text.isdecimal() or len(text) > 9 or int(text) > _MAX_CLASSES:
        raise BadFile(f'{what} is {_shown(text)}, not a whole number up to {_MAX_CLASSES:,}')
    return int(text)


def _shown(value: Any) -> str:
    return repr(value[:40]) if isinstance(value, str) else 'a list or a mapping'


def _yaml_names(content: dict[str, Any]) -> dict[int, str]:
    count = _whole_number(content['nc'], 'nc') if 'nc' in content else None
    if (names := content.get('names')) is None:
        if count is None:
            raise BadFile('it has neither names nor nc; list the class names, as in "names: [cat, dog]"')
        return {index: f'class_{index}' for index in range(count)}
    if not isinstance(names, list | dict):
        raise BadFile('names is not a list; write it like "names: [cat, dog]"')
    if count not in (None, len(names)):
        raise BadFile(f'it has {len(names)} names, but nc is {count}; correct one of them')
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not all(isinstance(name, str) for name in names.values()):
        raise BadFile('each of its names must be plain text')
    return {_whole_number(index, 'a key of names'): name for index, name in names.items()}


def _yaml_splits(content: dict[str, Any]) -> list[tuple[str, str]]:
    stated = []
    for key in _SPLIT_KEYS:
        if meaning(key) == 'val' and key != 'val' and 'val' in content:
            continue
        for written in entry if isinstance(entry := content.get(key, []), list) else [entry]:
            if not isinstance(written, str):
                raise BadFile(f'{key} must be a path, or a list of paths')
            stated.append((meaning(key), written.replace('\\', '/')))
    return stated


def _read_yaml(path: str, settled: bool) -> Governor | None:
    try:  # As text throughout, or classes named `no` and `007` would become False and 7.
        loaded = yaml.load(read_text(path, _MAX_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BadFile(f'it is not valid YAML ({" ".join(str(error).split())[:200]})') from error
    if not isinstance(loaded, dict):
        return None
    content = {key.lower(): value for key, value in loaded.items() if value not in _NULLS}
    if not isinstance(content.get('names'), list | dict) and not isinstance(content.get('train'), str | list):
        return None
    governor = Governor(path, _yaml_names(content))
    if shape := content.get('kpt_shape'):
        if not isinstance(shape, list) or len(shape) != 2:
            raise BadFile('kpt_shape must be [keypoints, values of each]')
        governor.pose_values = _whole_number(shape[0], 'kpt_shape') * _whole_number(shape[1], 'kpt_shape')
    folder, top = parent(path), content.get('path', '.')
    if not isinstance(top, str):
        raise BadFile('path must be one folder')
    top = top.replace('\\', '/')
    bases = [_join(folder, top)]
    # The file's `path` may be written for running Ultralytics from the folder above.
    if _ends(top) or not any(entry.is_dir() for entry in os.scandir(folder)):
        bases.append(_join(parent(folder), top))
    bases = [base for base in (*bases, *(_join(folder, end) for end in _ends(top))) if os.path.isdir(base)]
    _locate(governor, bases or [folder], _yaml_splits(content), settled)
    if governor.states_splits and not bases and not (is_foreign(top) and governor.entries):
        governor.faults.insert(0, ('warning', f'path: {top} does not exist, so the splits are sought in {folder}'))
    return governor


def _read_darknet(path: str, settled: bool) -> Governor | None:
    pairs = (line.partition('=') for line in read_lines(path) if not line.startswith(('#', ';')))
    options = {key.strip().lower(): value.strip().replace('\\', '/') for key, _, value in pairs if value.strip()}
    if not options.keys() & {'classes', 'names', 'train'}:
        return None
    governor, folder = Governor(path), parent(path)
    stated = [(meaning(key), options[key]) for key in _SPLIT_KEYS if key in options]
    above = [parent(folder), parent(parent(folder))]  # Darknet is run from a folder above, as a rule.
    if any(_by_end(folder, written) for _, written in stated):
        above = [base for base in above if any(is_inside(_join(base, written), folder) for _, written in stated)]
    _locate(governor, [folder, *above], stated, settled)
    if written := options.get('names'):
        found = [*_as_stated(governor.base, written), _by_end(folder, written), *_as_stated(parent(folder), written)]
        governor.names_file = next(filter(None, found), None)
        if governor.names_file is None:
            governor.faults.append(('error', f'names = {written} does not exist; restore it, or correct the path'))
            return governor
        try:
            governor.names = read_names(governor.names_file)
        except UnicodeDecodeError as error:
            raise BadFile(f'the encoding of {governor.names_file} is not UTF-8; save it as UTF-8') from error
        count = _whole_number(options['classes'], 'classes') if 'classes' in options else len(governor.names)
        if count == len(filled := list(filter(None, governor.names.values()))):  # The count omits blank lines.
            governor.names = dict(enumerate(filled))
        if count != len(governor.names):
            message = f'classes is {options["classes"]}, but {governor.names_file} has {len(governor.names)} names'
            governor.faults.append(('error', f'{message}; correct one of them'))
    return governor


def read(path: str, settled: bool) -> Governor | None:
    """None for a file about something else. ``settled`` says that the user chose this very file."""
    return (_read_darknet if suffix(path) == '.data' else _read_yaml)(path, settled)
