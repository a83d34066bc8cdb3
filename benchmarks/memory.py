"""Does memory stay flat on images of mixed sizes? python -m benchmarks.memory DATA_FOLDER [--amp]

Batches are not padded, so nearly every step and every prediction has a size of its own.
"""

import argparse
import tempfile

import numpy as np
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

import mmdet_regionlets
from mmdet_regionlets.inference.pixels import to_pixels
from mmdet_regionlets.inference.sources import expand

from .measure import hardware, memory_mib, print_header, print_row

STEPS, PREDICTIONS, PARTS = 2000, 5000, 5
SETTINGS = {
    'recipe.image_size': 256,
    'model.data_preprocessor.pad_size_divisor': 1,
    'model.train_cfg.rcnn.sampler.num': 32,
    'model.test_cfg.rpn.max_per_img': 100,
    'train_cfg.max_iters': STEPS,
    'train_dataloader.batch_size': 1,
    'train_dataloader.num_workers': 0,  # So that loading counts too.
    'train_dataloader.dataset.pipeline.2.ratio_range': (0.5, 1.3),
    'custom_hooks': [dict(type='MemoryHook')],
    **dict.fromkeys(['val_dataloader', 'val_cfg', 'val_evaluator']),
}
resident: dict[str, list[float]] = {'training steps': [], 'predictions': []}


@HOOKS.register_module()
class MemoryHook(Hook):
    def after_train_iter(self, *args: object, **kwargs: object) -> None:
        resident['training steps'].append(memory_mib('VmRSS'))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data')
    parser.add_argument('--amp', action='store_true')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mmdet_regionlets.train('regionlets-small', args.data, work_dir=folder, amp=args.amp, cfg_options=SETTINGS)
        detector = mmdet_regionlets.Predictor(folder, amp=args.amp)
    images, random = expand(args.data), np.random.default_rng(0)
    for index in random.integers(len(images), size=PREDICTIONS):
        pixels = to_pixels(images[index])
        height, width = (random.uniform(0.3, 1, 2) * pixels.shape[:2]).astype(int)
        detector(pixels[:height, :width])
        resident['predictions'].append(memory_mib('VmRSS'))
    print(hardware())
    print_header('resident MiB, median', *(f'part {part + 1} of {PARTS}' for part in range(PARTS)))
    for name, values in resident.items():
        print_row(f'{len(values):,} {name}', *(f'{np.median(part):.0f}' for part in np.array_split(values, PARTS)))


if __name__ == '__main__':
    main()
