"""Which images a checkpoint has seen, wherever they lie now, and which of a folder are left to test it on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mmengine.config import Config

from ..annotations import Folder
from ..errors import UserError
from ..paths import StrPath
from . import format1
from .config_tree import datasets, folder_datasets
from .data_on_disk import Data, has_automatic_split, image_infos, image_of
from .stored_config import UNREADABLE, parse_config
from .stored_plan import read_plan


@dataclass(frozen=True)
class Seen:
    splits: Mapping[str, tuple[str, ...]]
    """As in a plan."""
    certain: bool
    """Whether the checkpoint's training images are known, and not guessed or unknown."""
    data: Data

    def images(self, *roles: str) -> set[str]:
        return {image_of(identity) for role in roles for identity in self.splits.get(role, ())}

    @property
    def trained(self) -> set[str]:
        return self.images('train', 'earlier')

    def count(self, dataset: Any, *roles: str) -> int:
        """How many images of a built data set the weights have seen in one of ``roles``."""
        if not (known := self.images(*roles)):
            return 0
        return sum(image in known for image in self.data.images([info['img_path'] for info in image_infos(dataset)]))


def seen_by(checkpoint: dict[str, Any], source: StrPath, data: Data, moved_to: Iterable[Any] = ()) -> Seen:
    """Format 1 needs its data: where it lay in training, or in one of the data sets ``moved_to``."""
    if plan := read_plan(checkpoint, source, Config()):
        return Seen(plan.splits, 'train' in plan.splits, data)
    try:
        cfg = Config(parse_config(checkpoint['meta'].get('cfg') or ''))
        nodes = folder_datasets(cfg, 'train', 'val')
        if not nodes or nodes != datasets(cfg, 'train', 'val'):
            return Seen({}, False, data)
        for dataset in moved_to if len({node.get('data_root') for node in nodes}) == 1 else ():
            if format1.was_trained_in(data.folder(dataset), cfg):
                for node in nodes:
                    node.update(data_root=dataset['data_root'], exif=dataset.get('exif'))
        format1.name_splits(cfg, data)
        return Seen(format1.splits_of(cfg, data), format1.has_its_images(cfg, data), data)
    except (UserError, KeyError, *UNREADABLE):  # The data is gone, or the config is not one of this package's.
        return Seen({}, False, data)


def images_to_test(folder: Folder, split: str | None, seen: Seen) -> tuple[str, list[str] | None]:
    """The split to test on and, where the weights' own history decides and not the folder's rule, its images.

    An automatic split is a rule for new runs. For trained weights, ``train`` is what they were trained on and
    ``val`` is the rest. Weights that know none of a folder without splits are tested on all of it.
    """
    wanted = folder.roles['test'] if split in (None, 'test') else str(split)
    if not has_automatic_split(folder) or wanted not in ('train', 'val'):
        return wanted, None
    pool, trained = [record.image for name in ('train', 'val') for record in folder.splits[name]], seen.trained
    parts: dict[str, list[str]] = {'train': [], 'val': []}
    for path, image in zip(pool, seen.data.images(pool), strict=True):
        parts['train' if image in trained else 'val'].append(path)
    if parts['train'] and parts[wanted]:
        return wanted, parts[wanted]
    return split or 'all', None
