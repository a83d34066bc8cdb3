"""A config as nested dicts and lists: walks over it, and its text."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mmengine.config import Config

LOADERS = {'train': 'train_dataloader', 'val': 'val_dataloader', 'test': 'test_dataloader'}
FOLDER_DATASET = 'DetectionFolderDataset'
UNSET = '(not set)'


def dicts(tree: Any, key: str = '') -> Iterator[tuple[str, dict]]:
    """Every dict in ``tree``, with the key that it, or its list, stands under."""
    if isinstance(tree, dict):
        yield key, tree
        for name, value in list(tree.items()):
            yield from dicts(value, name)
    elif isinstance(tree, list | tuple):
        for value in tree:
            yield from dicts(value, key)


def map_strings(tree: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: map_strings(value, change) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(map_strings(value, change) for value in tree)
    return change(tree) if isinstance(tree, str) else tree


def datasets(cfg: Config, *roles: str) -> list[Any]:
    """The data sets of the given roles (by default all), from within any wrappers."""
    return [
        node
        for role in roles or LOADERS
        for key, node in dicts(cfg.get(LOADERS[role]))
        if key in ('dataset', 'datasets') and not node.keys() & {'dataset', 'datasets'}
    ]


def folder_datasets(cfg: Config, *roles: str) -> list[Any]:
    return [node for node in datasets(cfg, *roles) if node.get('type') == FOLDER_DATASET]


def config_text(cfg: Config) -> str:
    """Text that reads back as ``cfg``. mmengine would expand a ``{{...}}`` in a class name or a path."""
    return cfg.pretty_text.replace('{{', r'{\x7b')


def leaves(tree: Any, key: str = '') -> dict[str, Any]:
    """Every single setting in ``tree``, by the dotted name that ``--cfg-options`` gives it.

    A list without dicts is one setting. The values are those of JSON, so that they can be stored and compared.
    """
    if isinstance(tree, dict):
        children = [(name, value) for name, value in tree.items() if name not in ('_scope_', '_delete_')]
    elif isinstance(tree, list | tuple) and any(dicts(tree)):
        children = list(enumerate(tree))
    else:
        return {key: json.loads(json.dumps(tree, default=str))}
    prefix = key and f'{key}.'
    return {leaf: value for name, child in children for leaf, value in leaves(child, f'{prefix}{name}').items()}


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """The `leaves` that differ, with their later values."""
    changed = {key: value for key, value in after.items() if before.get(key, UNSET) != value}
    return changed | {key: UNSET for key in before if key not in after}


def is_under(key: str, *names: str) -> bool:
    """Whether the dotted ``key`` is one of ``names``, or a part of one."""
    return any(key == name or key.startswith(f'{name}.') for name in names)


def is_path_setting(key: str) -> bool:
    """Whether the dotted ``key`` says where data lies."""
    parts = key.split('.')
    return key == 'data_root' or (
        parts[0].endswith(('_dataloader', '_evaluator')) and bool({'data_root', 'ann_file', 'data_prefix'} & {*parts})
    )


def lookup(tree: Any, key: str) -> Any:
    """The value at a dotted name, or `UNSET`."""
    for part in key.split('.') if key else ():
        if isinstance(tree, list | tuple) and part.isdigit() and int(part) < len(tree):
            tree = tree[int(part)]
        elif isinstance(tree, dict | Config) and part in tree:
            tree = tree[part]
        else:
            return UNSET
    return tree


def assign(tree: Any, key: str, value: Any) -> None:
    """Set the value at a dotted name, if the dict that would hold it exists."""
    holder, _, name = key.rpartition('.')
    if isinstance(node := lookup(tree, holder), dict | Config):
        node[name] = copy.deepcopy(value)
