"""Whole detectors against stock Faster R-CNN, on images of mixed sizes: python -m benchmarks.whole_detector

Both sides have random weights and the same precision. On a GPU, add --device cuda. All of a detector's rows
are in memory together; on a small machine, ask for fewer works or precisions at a time.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

from mmengine.config import Config

from devtools.building import without_pretrained, zoo_config

from .detectors import STEPS
from .measure import print_header, print_row, spread
from .workers import take_turns

_STOCK_CHILD = "_base_ = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'\nmodel = dict(type='FixedShapeFasterRCNN')"
_WORKS = {'predict': ('predict', 1), 'train': ('train', 1), 'train4': ('train', 4)}


def _report(depth: int) -> Config:
    cfg = zoo_config('regionlets_r101-dc5_60k_voc0712')
    cfg.model.backbone.depth, cfg.scale, cfg.most_objects = depth, (1000, 600), 5
    return cfg


def _small() -> Config:
    cfg = zoo_config('regionlets-small')
    cfg.model.rpn_head.anchor_generator.update(scales=[4, 5.66], ratios=[0.5, 1, 2])
    cfg.scale, cfg.most_objects = (640, 640), 14
    return cfg


def _stock_child() -> Config:
    cfg = Config.fromstring(_STOCK_CHILD, '.py')
    cfg.scale, cfg.most_objects = (1333, 800), 14
    return cfg


DETECTORS = {'r50': lambda: _report(50), 'r101': lambda: _report(101), 'small': _small, 'fpn': _stock_child}


def write_config(detector: str, path: Path) -> None:
    cfg = DETECTORS[detector]()
    without_pretrained(cfg.model)
    keys = 'model', 'optim_wrapper', 'channels_last', 'scale', 'most_objects'
    path.write_text(json.dumps({key: value for key, value in cfg.to_dict().items() if key in keys}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'peer', metavar='PEER_PYTHON', nargs='?', default=sys.executable,
        help="runs stock; without compiled mmcv (docs/development.md), it gets torchvision's operators",
    )  # fmt: skip
    parser.add_argument('--detectors', nargs='+', choices=DETECTORS, default=[*DETECTORS])
    parser.add_argument('--works', nargs='+', choices=_WORKS, default=[*_WORKS])
    parser.add_argument('--precisions', nargs='+', choices=['fp32', 'amp'], default=['fp32', 'amp'])
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--device', default='cpu')
    args = parser.parse_args()
    pythons = {'stock': args.peer, 'ours': sys.executable}
    print_header('detector', 'precision', 'work', 'stock, ms', 'ours, ms', 'speed-up', 'peak MiB, stock / ours')
    rows = [*itertools.product(args.precisions, args.works)]
    for detector in args.detectors:
        with tempfile.TemporaryDirectory() as folder:
            write_config(detector, config := Path(folder, 'config.json'))
            commands = [
                [python, '-m', 'benchmarks.detectors', side, *map(str, _WORKS[work]), config, precision, args.device]
                for precision, work in rows
                for side, python in pythons.items()
            ]
            timings = take_turns(commands, args.rounds)
        for row, stock, ours in zip(rows, timings[::2], timings[1::2], strict=True):
            times = (spread(side.ms / len(STEPS)) for side in (stock, ours))
            print_row(detector, *row, *times, spread(stock.ms / ours.ms), f'{stock.peak_mib:.0f} / {ours.peak_mib:.0f}')
    print(f'stock: {timings[0].hardware}\nours: {timings[1].hardware}')


if __name__ == '__main__':
    main()
