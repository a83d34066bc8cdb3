"""The MMDetection data set over a folder of labelled images."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..annotations import Box, class_key, open_folder
from ..errors import UserError, suggestion
from ..models.detectors.tiled import tiling_of
from .crops import crop_infos, loading_crops
from .loading import with_own_decoder


@DATASETS.register_module()
class DetectionFolderDataset(BaseDetDataset):
    """A folder of labelled images; see docs/data.md. Takes what any MMDetection data set takes, and:

    Args:
        data_root: The folder, or the file that governs it, such as ``data.yaml``.
        split: ``'train'``, ``'val'``, ``'test'``, ``'all'``, or a name that the folder uses. By default
            the training split, or the validation split in ``test_mode``.
        exif: ``'raw'`` or ``'turned'``, where the files do not tell which frame the boxes are in.
        images: The paths of the images to take, in place of the split's. A run keeps its own split with this.
        tiles: The model's ``tiles``. The entries are then crops of the images; see docs/tiles.md.

    ``metainfo['classes']`` selects and orders the classes; by default they are the data's. Of
    ``filter_cfg``, ``filter_empty_gt`` and ``min_size`` apply.
    """

    def __init__(
        self,
        data_root: str,
        split: str | None = None,
        exif: str | None = None,
        images: Collection[str] | None = None,
        tiles: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.get('ann_file'):
            raise UserError('DetectionFolderDataset finds the labels itself; give split in place of ann_file')
        self.split, self.exif, self.images = split, exif, images
        kwargs['pipeline'] = with_own_decoder(kwargs.get('pipeline') or [])
        self.tiling = tiling_of(tiles) if tiles and not kwargs.get('test_mode') else None
        if self.tiling:
            kwargs['pipeline'] = loading_crops(kwargs['pipeline'], self.tiling)
        super().__init__(data_root=os.fspath(data_root), **kwargs)

    def load_data_list(self) -> list[dict]:
        folder = open_folder(self.data_root, self.exif)
        folder.require_sound()
        split = self.split or folder.roles['val' if self.test_mode else 'train']
        if self.images is None:
            records = folder.select(split)
        else:
            records = [record for record in folder.select('all') if record.image in self.images]
        classes = self._metainfo.get('classes') or folder.classes
        classes = self._metainfo['classes'] = (classes,) if isinstance(classes, str) else tuple(classes)
        labels = {class_key(name): label for label, name in enumerate(classes)}
        if len(labels) < len(classes):
            raise UserError(f'two of the classes {classes} differ only in case or spaces; list each once')
        self._report_mismatch(folder.classes, Counter(box.name.strip() for r in records for box in r.boxes), split)
        infos = [
            dict(
                img_path=record.image,
                img_id=index,
                width=record.size[0],
                height=record.size[1],
                voc_year=record.voc_year,
                instances=[
                    self._instance(box, labels[class_key(box.name)])
                    for box in record.boxes
                    if class_key(box.name) in labels
                ],
            )
            for index, record in enumerate(records)
        ]
        return [crop for info in infos for crop in crop_infos(self.tiling, info)] if self.tiling else infos

    def _instance(self, box: Box, label: int) -> dict:
        # Difficult objects are trained on, since few assigners would keep them out of the background.
        ignored = box.crowd or (box.difficult and self.test_mode)
        instance = dict(bbox=list(box.corners), bbox_label=label, ignore_flag=int(ignored), crowd=box.crowd)
        return instance if box.mask is None else {**instance, 'mask': box.mask}

    def _report_mismatch(self, present: list[str], counts: Counter[str], split: str) -> None:
        classes = self._metainfo['classes']
        listed, known = set(map(class_key, classes)), set(map(class_key, present))
        left_out = {name: count for name, count in counts.most_common() if class_key(name) not in listed}
        unlisted = [name for name in present if class_key(name) not in listed]
        absent = [f'{name!r}{suggestion(name, unlisted)}' for name in classes if class_key(name) not in known]
        notes = [f'no object is a {", ".join(absent)}'] if absent else []
        if left_out:
            notes.append('left out, as not listed: ' + ', '.join(f'{n} {name!r}' for name, n in left_out.items()))
        message = f'{self.data_root} ({split}): {"; ".join(notes)}'
        if counts and len(left_out) == len(counts):
            raise UserError(f'{message}; nothing remains, so correct the classes')
        if notes:
            print_log(message, 'current', logging.WARNING)

    def filter_data(self) -> list[dict]:
        if self.test_mode or not self.filter_cfg:
            return self.data_list
        if unknown := self.filter_cfg.keys() - {'filter_empty_gt', 'min_size'}:
            raise UserError(f'DetectionFolderDataset has no filter {min(unknown)!r}; remove it from filter_cfg')
        return [
            info
            for info in self.data_list
            if (info['instances'] or not self.filter_cfg.get('filter_empty_gt'))
            and min(info['width'], info['height']) >= self.filter_cfg.get('min_size', 0)
        ]

    def prepare_data(self, idx: int) -> Any:
        packed = super().prepare_data(idx)
        if self.test_mode and isinstance(packed, dict) and 'data_samples' in packed:
            # Metrics get the truth from here, so no order of transforms can move it.
            info, samples = self.get_data_info(idx), packed['data_samples']
            for sample in samples if isinstance(samples, list) else [samples]:
                sample.set_metainfo({key: info[key] for key in ('instances', 'voc_year', 'img_path')})
        return packed
