"""Pointing a config at data, and fitting the model to the data's classes. These change the config that they get."""

import copy
import os
from collections.abc import Iterable
from typing import Any

from mmdet.registry import DATASETS
from mmengine.config import Config

from ..annotations import Folder, class_key
from ..errors import UserError, building
from .config_tree import FOLDER_DATASET, LOADERS, assign, datasets, dicts, folder_datasets, is_path_setting, leaves
from .data_on_disk import Data, has_automatic_split


def use_folder(cfg: Config, folder: Folder, exif: str | None) -> None:
    """Replace every data set by a split of ``folder``, keeping the pipelines."""
    # A run's own config lists the classes of its old data.
    listed = None if 'data_fingerprint' in cfg else next((d.get('metainfo') for d in datasets(cfg)), None)

    def replace(node: Any, role: str) -> dict:
        if 'datasets' in node:
            return replace(node['datasets'][0], role)
        if 'dataset' in node:
            return {**node, 'dataset': replace(node['dataset'], role)}
        settings = dict(data_root=folder.source, split=folder.roles[role], exif=exif, metainfo=listed)
        return dict(type=FOLDER_DATASET, **settings, test_mode=role != 'train', pipeline=node['pipeline'])

    checkpoint = cfg.get('default_hooks', {}).get('checkpoint') or {}
    if cfg.get('train_dataloader') and cfg.get('test_dataloader') and not cfg.get('val_dataloader'):
        cfg.val_dataloader, cfg.val_cfg = copy.deepcopy(cfg.test_dataloader), dict(type='ValLoop')
    for role, key in LOADERS.items():
        if loader := cfg.get(key):
            loader.dataset = replace(loader.dataset, role)
            evaluator = cfg.get(f'{role}_evaluator')
            if role != 'train' and not (isinstance(evaluator, dict) and evaluator.get('type') == 'VOCAPMetric'):
                cfg[f'{role}_evaluator'] = dict(type='VOCAPMetric')
                if role == 'val' and checkpoint.get('save_best'):  # It named a metric of the old evaluator.
                    checkpoint['save_best'] = 'auto'
    cfg.data_root = folder.source
    if cfg.get('val_dataloader'):
        checkpoint.setdefault('save_best', 'auto')
    for _, node in dicts(cfg.model.get('train_cfg')):
        if node.get('ignore_iof_thr', 0) < 0:  # Or crowds would be trained as background.
            node['ignore_iof_thr'] = 0.5


def data_paths(settings: dict[str, Any]) -> dict[str, str]:
    """The paths in the data sets and evaluators, by dotted name."""
    found = leaves({key: value for key, value in settings.items() if key != 'data_root'})
    return {key: value for key, value in found.items() if is_path_setting(key) and isinstance(value, str) and value}


def lies_in(path: str, root: object) -> bool:
    return bool(root) and os.path.join(path, '').startswith(os.path.join(str(root), ''))


def follow_data_root(cfg: Config, bases: Iterable[dict[str, Any]]) -> None:
    """Make the top-level ``data_root`` and ``exif`` count, although ``bases`` have copied their own ``data_root``.

    A path moves if the first of ``bases`` that has it has it within its ``data_root``.
    """
    old_roots: dict[str, Any] = {}
    for base in bases:
        for path in data_paths(base).values():
            old_roots.setdefault(path, base.get('data_root'))
    if new := cfg.get('data_root') and os.fspath(cfg.data_root):
        cfg.data_root = new
        for key, path in data_paths(cfg.to_dict()).items():
            if lies_in(path, old := old_roots.get(path)) and os.path.normpath(path) != os.path.normpath(new):
                rest = path[len(os.path.join(str(old), '')) :]
                assign(cfg, key, os.path.join(new, rest) if rest else new)
    for dataset in folder_datasets(cfg):
        for key in ('data_root', 'exif'):
            dataset[key] = dataset.get(key) or cfg.get(key)


def refuse_moved_data(cfg: Config, *roles: str) -> None:
    """For a config out of a checkpoint, whose paths the user may not know."""
    for node in folder_datasets(cfg, *roles):
        if (root := node.get('data_root')) and not os.path.exists(os.path.expanduser(root)):
            raise UserError(f'there is no data in {root}; pass --data with the folder where it lies now')


def listed_classes(cfg: Config) -> list[str]:
    """The classes that the config itself lists, which may be none."""
    for listed in (cfg.get('classes'), *((node.get('metainfo') or {}).get('classes') for node in datasets(cfg))):
        if listed:
            return [*map(str, listed if isinstance(listed, list | tuple) else [listed])]
    return []


def class_names(cfg: Config, data: Data) -> list[str]:
    """The classes that the user lists or, failing that, those of the data."""
    if listed := listed_classes(cfg):
        return listed
    for role in LOADERS:  # A machine that only tests may lack the training data.
        nodes = folder_datasets(cfg, role)
        if nodes and (role == 'test' or all(map(data.exists, nodes))):
            names = {class_key(name): name for node in nodes for name in data.folder(node).classes}
            return [names[key] for key in sorted(names)]
    with building('data'):
        kinds = [
            DATASETS.get(node['type']) if isinstance(node['type'], str) else node['type'] for node in datasets(cfg)
        ]
    return list(getattr(kinds[0], 'METAINFO', {}).get('classes') or ()) if kinds else []


def fit_classes(cfg: Config, classes: list[str]) -> None:
    """Give every data set these classes, and the heads that number of them."""
    if not classes:
        return
    for node in datasets(cfg):
        node['metainfo'] = {**(node.get('metainfo') or {}), 'classes': tuple(classes)}
    for key, node in dicts(cfg.model):
        if key in ('bbox_head', 'mask_head', 'mask_iou_head') and 'type' in node:
            node['num_classes'] = len(classes)


def training_folders(cfg: Config, data: Data) -> list[Folder]:
    """The folders that training reads. Raises if one has an error, or lacks masks that the model needs."""
    nodes = folder_datasets(cfg, 'train', 'val')
    for node in nodes:
        folder = data.folder(node)
        folder.require_sound()
        if node.get('split') in (None, 'train', 'val') and has_automatic_split(folder) and not folder.splits['val']:
            raise UserError(f'{folder.root} has no image to spare for validation; label more images of each class')
        if not node.get('test_mode') and any(step.get('with_mask') for _, step in dicts(node.get('pipeline'))):
            for record in data.records(node):
                if any(box.mask is None for box in record.boxes):
                    raise UserError(f'this model needs masks, and {record.image} has none; use COCO JSON with masks')
    return list({folder.source: folder for folder in map(data.folder, nodes)}.values())
