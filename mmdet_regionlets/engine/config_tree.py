"""A config as nested dicts and lists: walks over it, and its text."""

from collections.abc import Callable, Iterator
from typing import Any

from mmengine.config import Config

LOADERS = {'train': 'train_dataloader', 'val': 'val_dataloader', 'test': 'test_dataloader'}
FOLDER_DATASET = 'DetectionFolderDataset'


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
