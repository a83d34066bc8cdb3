"""The plan of a checkpoint in format 1, which stored only its config and a hash of its images' names.

Its splits are worked out again as that release did, so the rules here must never change.
"""

import copy
import hashlib
import os
import re
from collections import Counter, defaultdict
from typing import Any

from mmengine.config import Config

from ..annotations import Folder, Record, class_key
from ..paths import ROOT
from .checkpoints import stored_classes
from .config_tree import datasets, dicts, folder_datasets, leaves
from .data_on_disk import Data, identities
from .plan import OF_ONE_START, Plan
from .schedule import scale_rate

_HELD_OUT = 0.2
_SPLIT_WORD = re.compile(r'(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])', re.IGNORECASE)


def plan_of(checkpoint: dict[str, Any], stored: Config, batch: int) -> Plan:
    """The plan without its splits. Which settings were the user's is not known, so each may be given again."""
    cfg = copy.deepcopy(stored)
    for key in OF_ONE_START:
        cfg.pop(key, None)
    scale_rate(cfg, batch)
    update_detector(checkpoint, cfg)
    for _, node in dicts([cfg.get('val_evaluator'), cfg.get('test_evaluator')]):
        if node.get('outfile_prefix') == f'{cfg.get("work_dir")}/submission':
            del node['outfile_prefix']
    name = re.sub(r'_\d{8}_\d{6}\+*$', '', str(checkpoint['meta'].get('experiment_name')))
    shipped = tuple(path.stem for path in ROOT.glob('configs/*/*.py') if path.stem == name)
    return Plan(cfg, tuple(stored_classes(checkpoint)), asked=leaves(stored.to_dict()), shipped=shipped, regroups=True)


def _fingerprint(records: list[Record], root: str) -> str:
    names = sorted(record.image[len(root) :] for record in records)
    return hashlib.sha256(os.fsencode('\n'.join(names))).hexdigest()[:16]


def _images_read(folder: Folder, cfg: Config) -> list[Record]:
    """The records that the old readers found. They passed over a folder that holds nothing but backgrounds."""
    everything = folder.select('all')
    if _fingerprint(everything, folder.root) == cfg.get('data_fingerprint'):
        return everything
    labelled = {os.path.dirname(record.image) for record in everything if record.format}
    return [record for record in everything if os.path.dirname(record.image) in labelled]


def was_trained_in(folder: Folder, cfg: Config) -> bool:
    return _fingerprint(_images_read(folder, cfg), folder.root) == cfg.get('data_fingerprint')


def update_detector(checkpoint: dict[str, Any], cfg: Config) -> None:
    """Format 1 had only ``FasterRCNN``. The fixed-shape detector has the same weights and results, and is faster."""
    heads = ('StandardRoIHead', 'DecoupledRoIHead', 'TwoPassRoIHead')
    served = cfg.model.get('type') == 'FasterRCNN' and (cfg.model.get('roi_head') or {}).get('type') in heads
    if served and checkpoint['meta'].get('regionlets_format') == 1:
        cfg.model.type = 'FixedShapeFasterRCNN'


def has_its_images(cfg: Config, data: Data) -> bool:
    """Whether the images have the names that they had in training, as far as the config recorded that."""
    folders = map(data.folder, folder_datasets(cfg, 'train', 'val'))
    return 'data_fingerprint' not in cfg or any(was_trained_in(folder, cfg) for folder in folders)


def unused_examples(cfg: Config, data: Data) -> tuple[str, ...]:
    """The identities of the images that only today's readers find."""
    unused: dict[str, Record] = {}
    for folder in map(data.folder, folder_datasets(cfg, 'train', 'val')):
        read = {record.image for record in _images_read(folder, cfg)}
        unused |= {record.image: record for record in folder.select('all') if record.image not in read}
    return identities(data.identify(list(unused.values())))


def name_splits(cfg: Config, data: Data) -> None:
    """Write into ``cfg`` the splits that it left to the folder's roles."""
    for role in ('train', 'val'):
        for dataset in folder_datasets(cfg, role):
            names, split = _arranged(data.folder(dataset), cfg).keys(), dataset.get('split')
            if {'trainval', 'test'} <= names:
                roles = {'train': 'trainval', 'val': 'test'}
            else:
                roles = {'train': 'train', 'val': 'val' if 'val' in names else 'test'}
            dataset['split'] = split if split in names else roles.get(split or role, split)


def splits_of(cfg: Config, data: Data) -> dict[str, tuple[str, ...]]:
    """The identities of what the run trained and validated on. `name_splits` comes first."""
    splits = {}
    for role in ('train', 'val'):
        if (nodes := folder_datasets(cfg, role)) == datasets(cfg, role):
            records = []
            for node in nodes:
                folder = data.folder(node)
                records += _arranged(folder, cfg).get(node['split']) or folder.select(node['split'])
            splits[role] = identities(data.identify(records))
        else:
            splits[role] = identities(data.examples(cfg, role))
    return splits


def _arranged(folder: Folder, cfg: Config) -> dict[str, list[Record]]:
    """The folder's records by ``'train'``, ``'val'``, ``'trainval'`` and ``'test'``."""
    records = {record.image: record for record in _images_read(folder, cfg)}
    found: dict[str, dict[str, Record]] = defaultdict(dict)
    for part in (part._replace(name='') if part.by_series else part for part in folder.parts):
        own = {image: records[image] for image in part.images if image in records}
        if any(record.boxes for record in own.values()):
            found[['', *_SPLIT_WORD.findall(part.name)][-1].lower()] |= own
    unnamed = found.pop('', {})
    rest = {image: record for image, record in unnamed.items() if not any(image in own for own in found.values())}
    if rest and not found.keys() & {'train', 'trainval'}:
        found['train'] = rest
    splits, names = {name: list(own.values()) for name, own in found.items()}, found.keys()
    if names & {'train', 'trainval'} and names & {'val', 'test'} and names != {'trainval', 'val'}:
        return splits
    if names == {'val', 'test'}:
        return {'train': splits['val'], 'test': splits['test']}
    pool = list({record.image: record for own in splits.values() for record in own}.values())
    held = _held_out(pool, folder.root)
    return {'train': [r for r in pool if r.image not in held], 'val': [r for r in pool if r.image in held]}


def _held_out(records: list[Record], root: str) -> set[str]:
    """A fifth of the images, by a hash of their paths. The last training example of a class stays."""

    def classes(record: Record) -> set[str]:
        return {class_key(box.name) for box in record.boxes}

    left = Counter(name for record in records for name in classes(record))
    held: set[str] = set()
    wanted = max(1, round(len(records) * _HELD_OUT))
    for record in sorted(records, key=lambda record: hashlib.sha256(os.fsencode(record.image[len(root) :])).digest()):
        names = classes(record)
        if len(held) < wanted and (names or held) and all(left[name] > 1 for name in names):
            held.add(record.image)
            left.subtract(names)
    return held
