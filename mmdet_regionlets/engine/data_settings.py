"""Pointing a config at data, and fitting the model to the data's classes."""

import ast
import copy
import os
import re
from typing import Any

from mmdet.registry import DATASETS
from mmengine.config import Config

from ..annotations import Folder, class_key, open_folder
from ..errors import UserError
from .config_tree import FOLDER_DATASET, LOADERS, datasets, dicts, folder_datasets, map_strings

_ROOT_LINE = re.compile(r"""^data_root\s*=\s*(r?'[^'\n]*'|r?"[^"\n]*")""", re.MULTILINE)


def folder_of(dataset: Any) -> Folder:
    if not dataset.get('data_root'):
        raise UserError('this config names no data; pass --data DIR, or set data_root')
    return open_folder(dataset.data_root, dataset.get('exif'))


def use_folder(cfg: Config, folder: Folder, exif: str | None) -> None:
    """Replace every data set by a split of ``folder``, keeping the pipelines."""
    # A run's own config lists the classes of its old data.
    listed = None if 'data_fingerprint' in cfg else next((d.get('metainfo') for d in datasets(cfg)), None)

    def replace(node: Any, role: str) -> dict:
        if 'datasets' in node:
            return replace(node['datasets'][0], role)
        if 'dataset' in node:
            return {**node, 'dataset': replace(node['dataset'], role)}
        settings = dict(data_root=folder.root, split=folder.roles[role], exif=exif, metainfo=listed)
        return dict(type=FOLDER_DATASET, **settings, test_mode=role != 'train', pipeline=node['pipeline'])

    if cfg.get('train_dataloader') and cfg.get('test_dataloader') and not cfg.get('val_dataloader'):
        cfg.val_dataloader, cfg.val_cfg = copy.deepcopy(cfg.test_dataloader), dict(type='ValLoop')
    for role, key in LOADERS.items():
        if loader := cfg.get(key):
            loader.dataset = replace(loader.dataset, role)
            evaluator = cfg.get(f'{role}_evaluator')
            if role != 'train' and not (isinstance(evaluator, dict) and evaluator.get('type') == 'VOCAPMetric'):
                cfg[f'{role}_evaluator'] = dict(type='VOCAPMetric')
    cfg.data_root = folder.root
    if (checkpoint := cfg.get('default_hooks', {}).get('checkpoint')) and cfg.get('val_dataloader'):
        checkpoint.save_best = 'auto'
    for _, node in dicts(cfg.model.get('train_cfg')):
        if node.get('ignore_iof_thr', 0) < 0:  # Or crowds would be trained as background.
            node['ignore_iof_thr'] = 0.5


def follow_data_root(cfg: Config) -> None:
    """Make the top-level ``data_root`` and ``exif`` count, although base configs have copied the former."""
    for dataset in folder_datasets(cfg):
        for key in ('data_root', 'exif'):
            dataset[key] = dataset.get(key) or cfg.get(key)
    if not cfg.get('data_root'):
        return
    new = os.path.join(cfg.data_root, '')
    roots = {new, *(os.path.join(ast.literal_eval(text), '') for text in _ROOT_LINE.findall(cfg.text or ''))} - {''}

    def move(text: str) -> str:
        old = max((root for root in roots if os.path.join(text, '').startswith(root)), key=len, default=new)
        return text if old == new else new + text[len(old) :]

    for key in (*LOADERS.values(), 'val_evaluator', 'test_evaluator'):
        for _, node in dicts(cfg.get(key)):
            node.update(
                {name: map_strings(node[name], move) for name in node.keys() & {'data_root', 'ann_file', 'data_prefix'}}
            )


def class_names(cfg: Config) -> list[str]:
    """The classes that the user lists or, failing that, those of the data."""
    for listed in (cfg.get('classes'), *((node.get('metainfo') or {}).get('classes') for node in datasets(cfg))):
        if listed:
            return [*map(str, listed if isinstance(listed, list | tuple) else [listed])]
    for role in LOADERS:  # A machine that only tests may lack the training data.
        nodes = folder_datasets(cfg, role)
        if nodes and (role == 'test' or all(os.path.isdir(node.get('data_root') or '') for node in nodes)):
            names = {class_key(name): name for node in nodes for name in folder_of(node).classes}
            return [names[key] for key in sorted(names)]
    kinds = [DATASETS.get(node.type) if isinstance(node.type, str) else node.type for node in datasets(cfg)]
    return list(getattr(kinds[0], 'METAINFO', {}).get('classes') or ()) if kinds else []


def fit_classes(cfg: Config) -> None:
    """Give every data set the same classes, and the heads that number of them."""
    if not (classes := class_names(cfg)):
        return
    for node in datasets(cfg):
        node['metainfo'] = {**(node.get('metainfo') or {}), 'classes': tuple(classes)}
    for key, node in dicts(cfg.model):
        if key in ('bbox_head', 'mask_head', 'mask_iou_head') and 'type' in node:
            node['num_classes'] = len(classes)


def check_data(cfg: Config) -> list[Folder]:
    """The folders that training reads. Raises if one has an error, or lacks masks that the model needs."""
    for node in folder_datasets(cfg, 'train', 'val'):
        folder = folder_of(node)
        folder.require_sound()
        if folder.held_out and not folder.splits['val']:
            raise UserError(f'{folder.root} has no image to spare for validation; label more images of each class')
        if not node.get('test_mode') and any(step.get('with_mask') for _, step in dicts(node.get('pipeline'))):
            for record in folder.select(node.get('split') or folder.roles['train']):
                if any(box.mask is None for box in record.boxes):
                    raise UserError(f'this model needs masks, and {record.image} has none; use COCO JSON with masks')
    return list({id(folder): folder for folder in map(folder_of, folder_datasets(cfg, 'train', 'val'))}.values())
