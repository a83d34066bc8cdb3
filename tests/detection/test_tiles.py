"""The geometry of tiles and crops, with an oracle in place of the network."""

import cv2
import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.ops import box_iou

from mmdet_regionlets.datasets.crops import DecodeCrop, crop_infos, labels_in
from mmdet_regionlets.detection.tiles import Found, Tiling

SIZES = st.tuples(st.integers(40, 3000), st.integers(40, 3000))
TILINGS = st.builds(
    Tiling, st.sampled_from([250, 384, 512]), st.sampled_from([0.37, 1.0, 1.6]), st.just(64), st.just(9)
)
SEEDS = st.integers(0, 2**32 - 1)
QUICK = settings(max_examples=40, deadline=None, derandomize=True)


def all_tiles(tiling, size):
    return [tile for level in tiling.levels_of(size) for tile in tiling.tiles_of(level)]


def oracle(tile, boxes, labels, rng):
    """It reports every part of an object that it sees, is as sure of a part as of a whole, and errs by half a pixel."""
    seen = (boxes * np.tile(tile.level.scale, 2)).clip(np.tile(tile.window[:2], 2), np.tile(tile.window[2:], 2))
    shown = (seen[:, 2:] - seen[:, :2] > 2).all(1)
    seen = seen[shown] - np.tile(tile.window[:2], 2) + rng.uniform(-0.5, 0.5, (shown.sum(), 4))
    return Found(seen, rng.random(len(seen)), labels[shown])


@QUICK
@given(TILINGS, SIZES, SEEDS)
def test_objects_of_any_size_and_place_are_found_once_and_whole(tiling, size, seed):
    rng, count = np.random.default_rng(seed), 150
    extents = np.exp(rng.uniform(np.log(16 / tiling.zoom), np.log(3000), (count, 1)))
    sides = np.minimum(extents * rng.uniform(0.6, 1, (count, 2)), size)
    starts = (rng.uniform(-0.1, 1.1, (count, 2)).clip(0, 1)) * (size - sides)  # Some touch the image's border.
    boxes, labels = np.hstack([starts, starts + sides]), np.arange(count)
    shown = sides.max(1) < 3 * sides.min(1)  # In a narrow image, others are slivers.
    boxes, labels, tiles = boxes[shown], labels[shown], all_tiles(tiling, size)
    found, _ = tiling.merge(tiles, [oracle(tile, boxes, labels, rng) for tile in tiles])
    assert sorted(found.labels) == labels.tolist() and (np.diff(found.scores) <= 0).all()
    overlaps = box_iou(torch.tensor(found.boxes[found.labels.argsort()]), torch.tensor(boxes)).diagonal()
    assert (overlaps > 0.75).all()


def test_touching_objects_of_one_class_stay_apart_across_seams():
    tiling, size, rng = Tiling(256, 1.0, 64, 1), (900, 700), np.random.default_rng(0)
    starts = np.mgrid[0:880:20, 0:680:20].reshape(2, -1).T
    boxes, tiles = np.hstack([starts, starts + 20]), all_tiles(tiling, size)
    found, _ = tiling.merge(tiles, [oracle(tile, boxes, np.zeros(len(boxes), int), rng) for tile in tiles])
    assert sorted(((found.boxes[:, :2] / 20).round() * 20).tolist()) == starts.tolist()


def test_what_one_tile_keeps_is_not_suppressed_again():
    tiling = Tiling(256, 1.0, 64, 1)
    pair = Found(np.array([[10.0, 10, 30, 30], [11, 10, 31, 30]]), np.array([0.9, 0.4]), np.zeros(2, int))
    assert tiling.merge(all_tiles(tiling, (100, 100)), [pair])[0].scores.tolist() == [0.9, 0.4]


@QUICK
@given(TILINGS, SIZES)
def test_tiles_cover_each_level_and_are_no_larger_than_their_side(tiling, size):
    for level in tiling.levels_of(size):
        covered = np.zeros(level.size[::-1], bool)
        for left, top, right, bottom in (tile.window for tile in tiling.tiles_of(level)):
            assert 0 <= left < right <= min(left + tiling.side, level.size[0])
            assert 0 <= top < bottom <= min(top + tiling.side, level.size[1])
            covered[top:bottom, left:right] = True
        assert covered.all()


def test_a_cut_object_is_an_object_or_ignored_or_background():
    tiling = Tiling(256, 1.0, 64, 1)
    boxes = np.array([[95.0, 110, 115, 130], [85, 110, 105, 130], [0, 0, 1000, 1000], [500, 500, 520, 520]])
    level, window = tiling.levels_of((1000, 1000))[0], np.array([100, 100, 356, 356])
    cut, is_object, is_ignored = labels_in(tiling, level, window, boxes)
    assert cut[:2].tolist() == [[0, 10, 15, 30], [0, 10, 5, 30]]
    assert is_object.tolist() == [True, False, False, False] and is_ignored.tolist() == [False, True, False, False]


def test_crops_show_their_labels_pixels_and_decode_the_image_once_for_a_level(tmp_path):
    boxes = [[0, 0, 40, 40], [700, 300, 740, 340], [1960, 860, 2000, 900], [1000, 400, 1400, 800], [100, 600, 160, 660]]
    image, path = np.zeros((900, 2000, 3), np.uint8), str(tmp_path / 'a.png')
    for label, (left, top, right, bottom) in enumerate(boxes):
        image[top:bottom, left:right] = 10 * (label + 1)
    cv2.imwrite(path, image)
    instances = [dict(bbox=box, bbox_label=label, ignore_flag=int(label == 4)) for label, box in enumerate(boxes)]
    tiling = Tiling(256, 0.5, 64, 3)
    infos = list(crop_infos(tiling, dict(img_path=path, width=2000, height=900, instances=instances)))
    load, whole, empty = DecodeCrop(tiling), set(), 0
    np.random.seed(0)
    for turn in range(10):
        for crop in (load(dict(info)) for info in infos):
            assert max(crop['img'].shape) == 256
            empty += not crop['instances']
            for each in crop['instances']:
                left, top, right, bottom = each['bbox']
                label, middle = each['bbox_label'], (int((top + bottom) / 2), int((left + right) / 2), 0)
                if min(right - left, bottom - top) > 3:
                    assert crop['img'][middle] == 10 * (label + 1)
                if not each['ignore_flag']:
                    whole.add(label)
        if turn == 0:
            (tmp_path / 'a.png').unlink()
    assert whole == {0, 1, 2, 3} and empty  # The crowd is never an object.
