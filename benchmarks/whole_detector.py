"""Deep Regionlets against stock Faster R-CNN: python -m benchmarks.whole_detector PEER_PYTHON

PEER_PYTHON has MMDetection on compiled mmcv (docs/development.md). Each detector has a process of its own,
and they take turns, so that noise falls on all alike.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from torch.utils.flop_counter import FlopCounterMode

from mmdet_regionlets.compat.cpu_amp import has_bfloat16
from tests.support import build, without_pretrained, zoo_config

from .detectors import SIZE
from .measure import memory_mib, print_header, print_row, spread, timed


def ask(worker: subprocess.Popen) -> dict:
    time.sleep(0.05)  # The previous worker's threads spin for a moment.
    print(file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit(f'{worker.args} failed'))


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
    return 2 * 2048**3 / timed({'product': lambda: matrix @ matrix}, 2)['product'].min()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('peer', metavar='PEER_PYTHON')
    parser.add_argument('--depth', type=int, default=50)
    parser.add_argument('--rounds', type=int, default=15)
    parser.add_argument('--tasks', nargs='+', default=['predict', 'train', 'trunk'])
    args = parser.parse_args()
    weights = hf_hub_download(f'timm/resnet{args.depth}.tv_in1k', 'model.safetensors')
    sides = [('stock', 'fp32'), ('ours', 'fp32'), *([('ours', 'bf16')] if has_bfloat16() else [])]
    print_header('work', 'detector', 'ms', 'speed-up', 'peak MiB', "share of the machine's peak")
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            config = Path(folder, 'config.json')
            operations, workers = write_config(config, args.depth), []
            for side, precision in sides:
                python = args.peer if side == 'stock' else sys.executable
                command = [python, '-m', 'benchmarks.detectors', side, task, config, weights, precision]
                pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
                workers.append(stack.enter_context(subprocess.Popen(command, text=True, **pipes)))
            rounds = [[ask(worker) for worker in workers] for _ in range(2 + args.rounds)][2:]
            times = np.array([[answer['ms'] for answer in answers] for answers in rounds]).T
            for (side, precision), own, worker in zip(sides, times, workers, strict=True):
                share = ''
                if task == 'trunk':
                    peak = peak_rate(precision)
                    share = f'{operations / np.median(own) / peak:.0%} of {peak / 1e6:.0f} GFLOP/s'
                memory = f'{memory_mib("VmHWM", worker.pid):.0f}'
                print_row(task, f'{side}, {precision}', spread(own), spread(times[0] / own), memory, share)
    print(f'stock: {rounds[0][0]["hardware"]}\nours: {rounds[0][1]["hardware"]}')
    if not has_bfloat16():
        print('This CPU has no bf16.')


if __name__ == '__main__':
    main()
