"""A data folder as the study sees it: numbered images at one size, in three parts."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from ..annotations import Folder, Record, class_key
from ..annotations.splits import hold_out
from ..errors import UserError
from .protocol import key_of


class Truth(NamedTuple):
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    crowd: np.ndarray


class Images:
    """The images of a folder, resized to one long side.

    Attributes:
        parts: The numbers of the images in ``'train'``, ``'val'`` and ``'test'``. The last may have none.
    """

    def __init__(self, folder: Folder, long_side: int) -> None:
        folder.require_sound()
        splits, self.root, self.classes, self.long_side = folder.splits, folder.root, folder.classes, long_side
        if {'train', 'val'} <= splits.keys():
            train, val = splits['train'], splits['val']
        else:
            train, val = hold_out(splits.get('trainval') or splits['train'], folder.root)
        if not val:
            raise UserError(f'{folder.root} has no image to spare for validation; label more images of each class')
        self.records: list[Record] = []
        self.parts = {}
        for name, records in (('train', train), ('val', val), ('test', splits.get('test', []))):
            self.parts[name] = list(range(len(self.records), len(self.records) + len(records)))
            self.records += sorted(records, key=lambda record: record.image)
        self._labels = {class_key(name): label for label, name in enumerate(self.classes)}

    @cached_property
    def key(self) -> str:
        """Changes with any image's name, length, part or labels, but not with the folder's place."""
        files = [(r.image[len(self.root) :], Path(r.image).stat().st_size, r.boxes) for r in self.records]
        return key_of(files, self.parts)

    def shape(self, index: int) -> tuple[int, int]:
        """Height and width, resized."""
        width, height = self.records[index].size
        scale = self.long_side / max(width, height)
        return max(1, round(height * scale)), max(1, round(width * scale))

    def truth(self, index: int) -> Truth:
        record = self.records[index]
        scale = np.tile(np.divide(self.shape(index)[::-1], record.size), 2)
        return Truth(
            np.array([box.corners for box in record.boxes], float).reshape(-1, 4) * scale,
            np.array([self._labels[class_key(box.name)] for box in record.boxes], int),
            np.array([box.crowd or box.difficult for box in record.boxes], bool),
            np.array([box.crowd for box in record.boxes], bool),
        )

    def sample(self, index: int, device: torch.device) -> DetDataSample:
        """As in the zoo's configs, difficult objects are trained on and crowds are ignored."""
        truth, shape = self.truth(index), self.shape(index)
        found, ignored = (
            InstanceData(bboxes=torch.tensor(truth.boxes[mask]).float(), labels=torch.tensor(truth.labels[mask]))
            for mask in (~truth.crowd, truth.crowd)
        )
        meta = dict(img_shape=shape, pad_shape=shape)
        return DetDataSample(metainfo=meta, gt_instances=found.to(device), ignored_instances=ignored.to(device))
