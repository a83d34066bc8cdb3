"""Whether a recipe works in tiles, and what that changes in its config. docs/tiles.md has the rules."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mmengine.config import Config

from ..annotations import Box, Record, class_key
from ..datasets.crops import crops_of, labels_in
from ..detection.tiles import Tiling, extents
from ..errors import UserError
from ..models.detectors.tiled import tiling_of
from .config_tree import LOADERS, UNSET, datasets, dicts, folder_datasets, lookup
from .mirror_classes import mirror_classes
from .recipe import AUTO
from .stored_config import UNREADABLE, parse_config

_TILED, _WHOLE = 'TiledFasterRCNN', 'FixedShapeFasterRCNN'
_LOST_BELOW = 10  # Pixels that an object has in the whole image, at the recipe's largest size.
_LARGE_ABOVE = 2  # Times that size. Tiles gain little in a smaller image.
_STRAY_BELOW = 3  # Pixels in the image itself. Such a box is a slip of the mouse.
_SOME, _SOME_SHARE = 10, 0.2  # Lost objects that are no strays: their least number, and their share of all.
_IN_A_TILE = 16, 20  # Pixels that small objects should have there. If they do, the image is not resized.
_MOST_ZOOM = 2
_OVERLAP = 64
_UNSEEN_LARGER = 1.25  # How much larger than any in training an object may be.


def stored_tiles(checkpoint: Mapping[str, Any]) -> dict[str, Any] | None:
    """The ``model.tiles`` that weights were trained with."""
    try:
        tiles = lookup(parse_config(checkpoint['meta'].get('cfg') or ''), 'model.tiles')
    except UNREADABLE:
        return None
    return tiles if isinstance(tiles, dict) else None


def require_tiles(cfg: Config, checkpoint: Mapping[str, Any], source: object) -> None:
    """Raise if ``cfg`` would show whole images to weights that were trained on crops."""
    if stored_tiles(checkpoint) and not any(
        node.get('type') == _TILED or 'tiles' in node for _, node in dicts(cfg.model)
    ):
        raise UserError(f'{source} works in tiles, and this config does not; use the config.py of its run')


def choose_tiles(cfg: Config, records: Sequence[Record], classes: Sequence[str], asked: Collection[str]) -> list[str]:
    """Make a recipe work in tiles, if ``recipe.tiles`` or the training ``records`` ask for it. Returns notes.

    ``asked`` names the user's own settings.
    """
    wanted = cfg.recipe.get('tiles', AUTO)
    if wanted is False and 'tiles' in cfg.model:
        raise UserError('recipe.tiles=False has no effect, since this config fixes model.tiles; start from a recipe')
    if 'tiles' in cfg.model:  # A run's own config, or the user's own tiles.
        use_tiles(cfg, tiling_of(cfg.model.tiles)._asdict())
    if wanted is False or 'tiles' in cfg.model:
        return []
    known = {*map(class_key, classes)}
    objects = [(record, box) for record in records for box in _objects(record) if class_key(box.name) in known]
    objects = [(record, box) for record, box in objects if _size(box) >= _STRAY_BELOW]
    is_open, (least, most) = cfg.recipe.image_size == AUTO, cfg.recipe.image_size_range
    side = least if is_open else cfg.recipe.image_size
    lost = [box for record, box in objects if _is_lost(box, max(record.size), max(most, side))]
    if wanted == AUTO and not _are_many(lost, [box for _, box in objects]):
        return []
    if obstacle := _obstacle(cfg, side):
        if wanted is True:
            raise UserError(f'recipe.tiles=True cannot be followed, since {obstacle}')
        return [f'{len(lost)} objects are too small to be found without tiles, which are not used since {obstacle}']
    small = np.quantile([_size(box) for box in lost or [box for _, box in objects]] or _IN_A_TILE[0], 0.25)
    zoom = min(np.clip(small, *_IN_A_TILE) / small, _MOST_ZOOM)
    zoom = max(zoom, min(1, _LARGE_ABOVE * side / max(max(record.size) for record in records)))
    tiling = Tiling(side, float(f'{zoom:.2g}'), min(_OVERLAP, side // 2), 1)
    largest = extents(_corners([box for _, box in objects])).max(initial=1) * tiling.zoom * _UNSEEN_LARGER
    use_tiles(cfg, tiling._replace(levels=1 + max(0, math.ceil(math.log2(largest / tiling.reach))))._asdict())
    _load_in_process(cfg, asked)
    why = f'{len(lost)} of {len(objects)} objects are too small for whole images' if wanted == AUTO else 'as asked'
    return [f'training on crops and predicting in tiles of {side} pixels, at {tiling.zoom:g} times the size ({why})']


def use_tiles(cfg: Config, tiles: dict[str, Any]) -> None:
    """The detector gets images at their own size, and resizes them itself."""
    cfg.model.update(type=_TILED if cfg.model.type == _WHOLE else cfg.model.type, tiles=tiles)
    if cfg.recipe.image_size == AUTO:
        cfg.recipe.image_size = tiles['side']
    for node in datasets(cfg, 'val', 'test'):
        node['pipeline'] = [step for step in node['pipeline'] if not _is_open_resize(step)]


def _load_in_process(cfg: Config, asked: Collection[str]) -> None:
    """Loader processes would hold several whole images in shared memory, of which a container has 64 MB."""
    for name in (LOADERS['val'], LOADERS['test']):
        loader = cfg.get(name)
        needs_workers = loader and (loader.get('persistent_workers') or loader.get('prefetch_factor'))
        if loader and not needs_workers and f'{name}.num_workers' not in asked:
            loader['num_workers'] = 0


def can_use_tiles(cfg: Config, tiles: dict[str, Any]) -> bool:
    return _obstacle(cfg, tiling_of(tiles).side) is None


def train_on_crops(cfg: Config) -> None:
    """Give the training data the model's tiles, if it has any."""
    for node in folder_datasets(cfg, 'train') if 'tiles' in cfg.model else ():
        node['tiles'] = tiling_of(cfg.model.tiles)._asdict()


def as_trained_on(cfg: Config, records: Sequence[Record]) -> Sequence[Record]:
    """What the recipe is fitted to: ``records`` or, with tiles, one for each crop.

    Those have no pixels of their own, so the classes that mirror each other are found here.
    """
    if 'tiles' not in cfg.model:
        return records
    flips = [node.get('prob') for _, node in dicts(cfg.train_dataloader) if node.get('type') == 'RandomFlip']
    if AUTO in flips and cfg.recipe.get('mirror_classes') is None:
        cfg.recipe.mirror_classes = [list(pair) for pair in mirror_classes(records)]
    tiling, crops = tiling_of(cfg.model.tiles), []
    for record in records:
        corners = _corners(objects := _objects(record))
        for crop in crops_of(tiling, record.size, corners):
            cut, is_object, _ = labels_in(tiling, crop.level, crop.window, corners)
            boxes = [Box(objects[index].name, tuple(cut[index].tolist())) for index in np.flatnonzero(is_object)]
            crops.append(replace(record, boxes=boxes, size=(tiling.side, tiling.side)))
    return crops


def _objects(record: Record) -> list[Box]:
    return [box for box in record.boxes if not box.crowd]


def _corners(boxes: Sequence[Box]) -> np.ndarray:
    return np.array([box.corners for box in boxes], float).reshape(-1, 4)


def _size(box: Box) -> float:
    left, top, right, bottom = box.corners
    return math.sqrt((right - left) * (bottom - top))


def _is_lost(box: Box, long_side: int, input_side: int) -> bool:
    return long_side > _LARGE_ABOVE * input_side and _size(box) * input_side / long_side < _LOST_BELOW


def _are_many(lost: Sequence[Box], objects: Sequence[Box]) -> bool:
    if 2 * len(lost) > len(objects) or len(lost) >= max(_SOME, _SOME_SHARE * len(objects)):
        return True
    lost_of, all_of = (Counter(class_key(box.name) for box in boxes) for boxes in (lost, objects))
    return any(count >= _SOME and 2 * count > all_of[name] for name, count in lost_of.items())


def _is_open_resize(step: Any) -> bool:
    return isinstance(step, dict) and step.get('type') == 'Resize' and step.get('scale') == AUTO


def _obstacle(cfg: Config, side: int) -> str | None:
    """What keeps this config from working in tiles. A run's own config has fixed its scales, so it stays as it is."""
    if cfg.model.get('type') != _WHOLE or UNSET in (lookup(cfg.model, part) for part in ('rpn_head', 'roi_head')):
        return f'the model is no {_WHOLE} with both stages'
    if any(node.get('with_mask') for _, node in dicts(cfg.get('train_dataloader'))):
        return 'the model learns masks'
    if datasets(cfg, 'train') != folder_datasets(cfg, 'train'):
        return 'some training data is no DetectionFolderDataset'
    is_open = [any(node.get('scale') == AUTO for _, node in dicts(each)) for each in datasets(cfg, 'train')]
    is_open += [any(map(_is_open_resize, each.get('pipeline') or ())) for each in datasets(cfg, 'val', 'test')]
    if not all(is_open):
        return "a pipeline does not resize to scale='auto'"
    return 'recipe.image_size is under 64' if side < _OVERLAP else None
