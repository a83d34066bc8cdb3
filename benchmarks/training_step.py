"""What the decoupled poolings add to a whole training step: python -m benchmarks.training_step

The table configs as they are (128 RoIs an image), on one 600x800 image: forward, backward and SGD.
"""

import argparse

import numpy as np
import torch
from mmengine.optim import build_optim_wrapper

from devtools.building import build, sample, zoo_config
from mmdet_regionlets.engine.settings import speed_up

from .measure import Work, hardware, print_header, print_row, spread, timed

CONFIGS = [f'decoupled_r18-c4{variant}_30e_voc0712' for variant in ('', '_naive', '_bank')]


def step_of(name: str) -> Work:
    cfg = zoo_config(name)
    speed_up(model := build(**cfg.model), cfg)
    model.init_weights()
    cfg.optim_wrapper.optimizer.lr = 1e-8  # The proposals, and so the work, stay the same.
    optimizer, image = build_optim_wrapper(model.train(), cfg.optim_wrapper), torch.randint(255, (3, 600, 800)).byte()
    boxes = [[50, 80, 400, 500], [380, 200, 700, 420], [600, 40, 720, 160]]
    return lambda: model.train_step(dict(inputs=[image], data_samples=[sample(boxes, (600, 800))]), optimizer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rounds', type=int, default=9)
    rounds = parser.parse_args().rounds
    torch.manual_seed(0)
    times = timed({name: step_of(name) for name in CONFIGS}, 0, rounds)
    print(hardware())
    print_header('config', 'step, ms', 'against the first, median of the rounds')
    for name, own in times.items():
        print_row(name, spread(own), f'{np.median(own / times[CONFIGS[0]]):.3f}')


if __name__ == '__main__':
    main()
