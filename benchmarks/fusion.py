"""What each CPU path of the fused layers gains on a whole detector: python -m benchmarks.fusion

One 600x800 image in fp32. The forms take turns. The figure is CPU time on one thread, which other work on the machine
distorts least; with `--threads N` it is the time on the clock.
"""

import argparse
import time
from contextlib import ExitStack
from unittest import mock

import numpy as np
import torch
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper

from devtools.building import build, sample, without_pretrained, zoo_config
from mmdet_regionlets.engine.settings import speed_up
from mmdet_regionlets.ops import products

from .measure import Work, hardware, print_header, print_row, spread

SIZE = (600, 800)
BOXES = [[50, 80, 400, 500], [380, 200, 700, 420], [600, 40, 720, 160]]
DETECTORS = {
    'ResNet-50': ('regionlets_r101-dc5_60k_voc0712', {'model.backbone.depth': 50}),
    'regionlets-small': ('regionlets-small', {}),
}
_NO_OWN_PRODUCT = {'cpu.products.fits': lambda *_: False}
_NO_WINOGRAD = {'cpu.winograd.pays': lambda *_: False}
# Each form adds one path to the form before it. The values replace names in `mmdet_regionlets.ops`.
FORMS = {
    'folded norms': {'convolution._ONEDNN': False, 'products.MKL_IS_SLOW': False},
    "+ oneDNN's own calls": _NO_WINOGRAD,
    '+ Winograd': _NO_OWN_PRODUCT,
    '+ hand-written product': {},
}


def work_of(detector: str, task: str) -> Work:
    name, settings = DETECTORS[detector]
    cfg = zoo_config(name)
    cfg.merge_from_dict(settings)
    torch.manual_seed(0)
    speed_up(model := build(**without_pretrained(cfg.model)), cfg)
    model.init_weights()
    for module in model.modules():  # At zero, their start, these would make the work of a block a product of zeros.
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.constant_(module.weight, 0.5)
    cfg.optim_wrapper.optimizer.lr = 1e-8  # The proposals, and so the work, stay the same.
    optimizer = build_optim_wrapper(model.train(task == 'train'), cfg.optim_wrapper)
    image = torch.randint(255, (3, *SIZE)).byte()

    def batch() -> dict:
        return dict(inputs=[image], data_samples=[sample(BOXES, SIZE)])

    if task == 'train':
        return lambda: model.train_step(batch(), optimizer)
    return torch.no_grad()(lambda: model.test_step(batch()))


def milliseconds(work: Work, form: str) -> float:
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    with ExitStack() as stack:
        for name, value in FORMS[form].items():
            stack.enter_context(mock.patch(f'mmdet_regionlets.ops.{name}', value))
        start = clock()
        work()
        return 1000 * (clock() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rounds', type=int, default=9)
    parser.add_argument('--threads', type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    MMLogger.get_instance('quiet', log_level='ERROR')
    print(hardware())
    if not products.MKL_IS_SLOW:
        print('On this CPU the hand-written product is not used, so the last two forms are the same.')
    print_header('detector', 'work', 'form', 'ms', 'speed-up on the form before', 'on folded norms')
    for detector in DETECTORS:
        for task in ('predict', 'train'):
            work = work_of(detector, task)
            rounds = [[milliseconds(work, form) for form in FORMS] for _ in range(args.rounds + 1)]
            times = np.array(rounds[1:]).T  # The first round builds the kernels and packs the weights.
            for index, form in enumerate(FORMS):
                gains = (f'{np.median(times[other] / times[index]):.2f}' for other in (max(index - 1, 0), 0))
                print_row(detector, task, form, spread(times[index]), *gains)


if __name__ == '__main__':
    main()
