"""Trains the default recipe, with no settings, on generated 20-pixel objects in 4000 x 3000 images.

    python -m benchmarks.small_objects FOLDER

It prints mAP50 on new images, and how often the objects on the tiles' seams are found. Half of the objects of those
images lie on a tile's edge, or where one tile hands over to the next.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import mmdet_regionlets
from devtools.small_objects import scatter, seam_points, times_found, write_split

SIZE = 4000, 3000
OBJECTS = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('folder', type=Path)
    folder = parser.parse_args().folder
    rng, data, run = np.random.default_rng(0), folder / 'data', folder / 'run'
    for split, images in (('train', 3), ('val', 1)):
        write_split(data / split, SIZE, [scatter(rng, SIZE, OBJECTS) for _ in range(images)], rng)
    started = time.process_time()
    mmdet_regionlets.train('regionlets-dino-small', data, work_dir=run)
    trained = time.process_time()

    detector = mmdet_regionlets.Predictor(run)
    places = [scatter(rng, SIZE, 2 * OBJECTS, seam_points(detector.model.tiling, SIZE, OBJECTS, rng)) for _ in range(2)]
    images = write_split(folder / 'new' / 'test', SIZE, places, rng)
    metrics = mmdet_regionlets.test(run, folder / 'new', split='all', work_dir=folder / 'test')
    predicting = time.process_time()
    counts = np.array([times_found(boxes, detector(path)) for path, boxes in images.items()])
    figures = {name: round(metrics[name], 3) for name in ('mAP50', 'mAP', 'precision', 'recall')}
    for name, part in (('on seams', counts[:, :OBJECTS]), ('elsewhere', counts[:, OBJECTS:])):
        figures[name] = dict(missed=int((part == 0).sum()), once=int((part == 1).sum()), more=int((part > 1).sum()))
    figures['CPU seconds to train'] = round(trained - started)
    figures['CPU seconds an image'] = round((time.process_time() - predicting) / len(images), 1)
    print(json.dumps(figures, indent=1))


if __name__ == '__main__':
    main()
