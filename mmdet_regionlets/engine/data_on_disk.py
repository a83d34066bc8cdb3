"""The data that a config points at, and the identity of its images and labels, by content.

An example's identity is 16 hex digits for the image's bytes, then 8 for its labels. No name or place is part of it.
"""

import copy
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from mmdet.registry import DATASETS
from mmengine.config import Config
from mmengine.registry import DefaultScope

from ..annotations import Folder, Record, class_key, open_folder
from ..errors import UserError, building
from ..paths import digest
from .config_tree import FOLDER_DATASET, datasets

_IMAGE_DIGITS, _LABEL_DIGITS = 16, 8


class Example(NamedTuple):
    path: str
    identity: str


def image_of(identity: str) -> str:
    """The image's part of an example's identity."""
    return identity[:_IMAGE_DIGITS]


def identities(examples: Iterable[Example]) -> tuple[str, ...]:
    return tuple(sorted(example.identity for example in examples))


def folder_of(dataset: Any) -> Folder:
    """The folder in a ``DetectionFolderDataset``'s settings."""
    if not dataset.get('data_root'):
        raise UserError('this config names no data; pass --data DIR, or set data_root')
    return open_folder(dataset['data_root'], dataset.get('exif'))


def has_automatic_split(folder: Folder) -> bool:
    """Whether its validation images were set aside by rule, and not by the user."""
    return any(problem.kind == 'held-out' for problem in folder.problems)


class Data:
    """All that planning reads from the disk. Each folder and each image is read once."""

    def __init__(self) -> None:
        self.trained_earlier: frozenset[str] = frozenset()
        """The images that the weights of ``load_from`` were trained on."""
        self._folders: dict[tuple[str, str | None], Folder] = {}
        self._images: dict[str, str] = {}

    def exists(self, dataset: Any) -> bool:
        return os.path.exists(os.path.expanduser(dataset.get('data_root') or ''))

    def folder(self, dataset: Any) -> Folder:
        if (key := (dataset.get('data_root'), dataset.get('exif'))) not in self._folders:
            self._folders[key] = folder_of(dataset)
        return self._folders[key]

    def records(self, dataset: Any) -> list[Record]:
        folder = self.folder(dataset)
        folder.require_sound()
        return folder.select(dataset.get('split') or folder.roles['val' if dataset.get('test_mode') else 'train'])

    def images(self, paths: Sequence[str]) -> list[str]:
        """The identity of each image."""
        unread = [path for path in dict.fromkeys(paths) if path not in self._images]
        with ThreadPoolExecutor() as pool:
            self._images.update(zip(unread, pool.map(_image_identity, unread), strict=True))
        return [self._images[path] for path in paths]

    def identify(self, records: Sequence[Record]) -> list[Example]:
        labels = [
            [(box.name, box.corners, box.difficult, box.crowd, box.mask) for box in record.boxes] for record in records
        ]
        return self._examples([record.image for record in records], labels)

    def examples(self, cfg: Config, role: str) -> list[Example]:
        """What the data sets of ``role`` hold. Any kind of data set will do."""
        found = []
        for dataset in datasets(cfg, role):
            is_folder = dataset.get('type') == FOLDER_DATASET
            found += self.identify(self.records(dataset)) if is_folder else self._stock_examples(dataset)
        return found

    def _stock_examples(self, settings: Any) -> list[Example]:
        with DefaultScope.overwrite_default_scope('mmdet'), building('data'):
            dataset = DATASETS.build(copy.deepcopy(settings))
        infos = image_infos(dataset)
        classes = dict(enumerate(getattr(dataset, 'metainfo', {}).get('classes') or ()))

        def label(instance: dict[str, Any]) -> tuple:
            name = str(classes.get(instance.get('bbox_label', -1), instance.get('bbox_label')))
            return name, instance.get('bbox', ()), bool(instance.get('ignore_flag')), instance.get('mask')

        labels = [[*map(label, info.get('instances', ()))] for info in infos]
        return self._examples([info['img_path'] for info in infos], labels)

    def _examples(self, paths: list[str], labels: list[list[Any]]) -> list[Example]:
        rows = zip(paths, self.images(paths), labels, strict=True)
        return [Example(path, image + _label_identity(objects)) for path, image, objects in rows]


def image_infos(dataset: Any) -> list[dict[str, Any]]:
    """What a built data set says of each of its image files. One that does not follow mmengine's says nothing."""
    infos = map(dataset.get_data_info, range(len(dataset))) if hasattr(dataset, 'get_data_info') else ()
    return [info for info in infos if isinstance(info.get('img_path'), str)]


def _image_identity(path: str) -> str:
    try:
        return digest(path)[:_IMAGE_DIGITS]
    except FileNotFoundError:  # It lies in one of mmengine's remote stores, so only its name is at hand.
        return hashlib.sha256(os.fsencode(os.path.basename(path))).hexdigest()[:_IMAGE_DIGITS]


def _label_identity(objects: list[tuple]) -> str:
    """The same for any order of the objects, any spelling of a class, and corners that agree to a tenth of a pixel."""
    lines = sorted(
        json.dumps([class_key(name), [round(10 * float(value)) for value in corners], *rest], default=str)
        for name, corners, *rest in objects
    )
    return hashlib.sha256('\n'.join(lines).encode()).hexdigest()[:_LABEL_DIGITS]
