"""Deep Regionlets against stock Faster R-CNN: python -m benchmarks.whole_detector PEER_PYTHON

PEER_PYTHON has MMDetection on compiled mmcv (docs/development.md). Without that, stock gets torchvision's operators.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from torch.utils.flop_counter import FlopCounterMode

from mmdet_regionlets.compat.cpu_amp import has_bfloat16
from mmdet_regionlets.ops.products import product
from tests.support import build, without_pretrained, zoo_config

from .detectors import SIZE
from .measure import print_header, print_row, spread, timed
from .workers import take_turns


def write_config(path: Path, depth: int) -> float:
    """Write the report's detector on a ResNet of ``depth``. Returns its trunk's operations, as direct convolutions."""
    cfg = zoo_config('regionlets_r101-dc5_60k_voc0712')
    without_pretrained(cfg.model).backbone.depth = depth
    if depth < 50:
        cfg.model.neck.in_channels, cfg.model.rpn_head.in_channels = 512, 256
    path.write_text(json.dumps({key: cfg.to_dict()[key] for key in ('model', 'optim_wrapper', 'channels_last')}))
    with FlopCounterMode(display=False) as counter:
        build(**cfg.model).to('meta').extract_feat(torch.empty(1, 3, *SIZE, device='meta'))
    return counter.get_total_flops()


def peak_rate(precision: str) -> float:
    """Operations a millisecond, in the best of several large matrix products."""
    matrix = torch.randn(2048, 2048, dtype=torch.bfloat16 if precision == 'bf16' else torch.float32)
    return 2 * 2048**3 / timed({'product': lambda: product(matrix, matrix)}, 2)['product'].min()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('peer', metavar='PEER_PYTHON')
    parser.add_argument('--depth', type=int, default=50)
    parser.add_argument('--rounds', type=int, default=15)
    parser.add_argument('--tasks', nargs='+', default=['predict', 'train', 'trunk'])
    parser.add_argument('--device', default='cpu')
    parser.add_argument('--random-weights', action='store_true', help='download nothing')
    args = parser.parse_args()
    weights = '' if args.random_weights else hf_hub_download(f'timm/resnet{args.depth}.tv_in1k', 'model.safetensors')
    bf16 = args.device != 'cpu' or has_bfloat16()
    sides = [('stock', 'fp32'), ('ours', 'fp32'), *([('ours', 'bf16')] if bf16 else [])]
    pythons = {'stock': args.peer, 'ours': sys.executable}
    print_header('work', 'detector', 'ms', 'speed-up', 'peak MiB', "share of the machine's peak")
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as folder:
            operations = write_config(config := Path(folder, 'config.json'), args.depth)
            commands = [
                [pythons[side], '-m', 'benchmarks.detectors', side, task, config, weights, precision, args.device]
                for side, precision in sides
            ]
            timings = take_turns(commands, args.rounds)
        for (side, precision), (ms, memory, _) in zip(sides, timings, strict=True):
            share = ''
            if task == 'trunk' and args.device == 'cpu':
                peak = peak_rate(precision)
                share = f'{operations / np.median(ms) / peak:.0%} of {peak / 1e6:.0f} GFLOP/s'
            print_row(task, f'{side}, {precision}', spread(ms), spread(timings[0].ms / ms), f'{memory:.0f}', share)
    print(f'stock: {timings[0].hardware}\nours: {timings[1].hardware}')
    if not bf16:
        print('This CPU has no bf16.')


if __name__ == '__main__':
    main()
