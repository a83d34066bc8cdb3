"""Each interface against stock MMDetection's: python -m benchmarks.interfaces PEER_PYTHON RUN BASELINE_RUN

The runs are `regionlets-small` and `roialign-small`, trained on one folder in VOC's own layout. The second
is rewritten for MMDetection's own modules, and PEER_PYTHON runs it on compiled mmcv.
"""

import argparse
import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config

import mmdet_regionlets
from devtools.commands import REGIONLETS, STOCK_TOOLS, options
from mmdet_regionlets.apis.loading import open_weights
from mmdet_regionlets.compat.cpu_amp import has_bfloat16
from mmdet_regionlets.inference.sources import expand

from .measure import hardware, print_header, print_row, spread
from .workers import take_turns

# It writes JSON alone. `regionlets predict` also draws pictures.
STOCK_PREDICT = """
import sys; from mmdet.apis import DetInferencer
detector = DetInferencer(sys.argv[1] + '/config.py', sys.argv[1] + '/weights.pth', 'cpu', palette='random')
detector(sys.argv[2], out_dir=sys.argv[3], no_save_vis=True, no_save_pred=False)
"""


def write_stock(run: str, folder: Path) -> str:
    """Write ``config.py`` and ``weights.pth``. Returns the folder of the run's data."""
    trained = open_weights(run, None, None, None)
    checkpoint, classes = trained.checkpoint, trained.classes
    cfg = Config.fromfile(Path(run, 'config.py'))
    model, head = cfg.model, cfg.model.roi_head
    model.type, model.backbone.init_cfg, model.rpn_head.anchor_generator.type = 'FasterRCNN', None, 'AnchorGenerator'
    head.bbox_roi_extractor.update(type='SingleRoIExtractor', roi_layer=dict(type='RoIAlign', output_size=7))
    head.bbox_head.type = 'Shared2FCBBoxHead'
    data = dict(type='XMLDataset', data_root=cfg.data_root, ann_file='ImageSets/Main/trainval.txt')
    data |= dict(data_prefix=dict(sub_data_root=''), metainfo=dict(classes=classes))
    stock = dict(
        model=model,
        default_scope='mmdet',
        visualizer=dict(type='DetLocalVisualizer', name='visualizer'),
        train_dataloader=dict(cfg.train_dataloader, dataset=dict(data, pipeline=cfg.train_dataloader.dataset.pipeline)),
        test_dataloader=dict(dataset=dict(data, pipeline=cfg.test_dataloader.dataset.pipeline)),
        train_cfg=dict(type='IterBasedTrainLoop', max_iters=1),
        optim_wrapper=dict(optimizer=dict(type='AdamW', lr=1e-4)),
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=1)),
        load_from=str(folder / 'weights.pth'),
    )
    Config(stock).dump(folder / 'config.py')
    state = {
        key.replace('trunk.fc1', 'shared_fcs.0').replace('trunk.fc2', 'shared_fcs.1'): value.contiguous()
        for key, value in checkpoint['state_dict'].items()
    }
    torch.save(dict(state_dict=state, meta=dict(dataset_meta=dict(classes=classes))), folder / 'weights.pth')
    return cfg.data_root


def link_images(data: str, count: int, folder: Path) -> Path:
    folder.mkdir()
    for index, image in enumerate(itertools.islice(itertools.cycle(expand(data)), count)):
        (folder / f'{index:04}{Path(image).suffix}').symlink_to(image)
    return folder


def race(name: str, ours: list, stock: list, rounds: int) -> None:
    def milliseconds(command: list) -> float:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL, cwd=folder)
            return 1000 * (time.perf_counter() - start)

    report(name, *np.array([[milliseconds(ours), milliseconds(stock)] for _ in range(rounds)]).T)


def report(name: str, ours: np.ndarray, stock: np.ndarray) -> None:
    print_row(name, spread(ours), spread(stock), f'{np.median(stock / ours):.2f}')


def time_commands(peer: Path, run: Path, stock: Path, data: str, many: int) -> None:
    """Each command from a cold start."""
    for count, rounds in ((1, 3), (many, 1)):
        images = link_images(data, count, stock / f'{count}x{rounds}')
        ours = [REGIONLETS, 'predict', run, images, '--out', 'out']
        race(f'predict command, {count} images', ours, [peer, '-c', STOCK_PREDICT, stock, images, 'out'], rounds)

    one_step = {'train_cfg.max_iters': 1, **dict.fromkeys(['val_dataloader', 'val_cfg', 'val_evaluator'])}
    ours = [REGIONLETS, 'train', 'regionlets-small', '--data', data, *options(one_step)]
    theirs = [peer, STOCK_TOOLS / 'train.py', stock / 'config.py', *options({'test_dataloader': None})]
    race('train command, one step', ours, theirs, 3)


def time_calls(peer: Path, run: Path, stock: Path, data: str, rounds: int = 30) -> None:
    """One call in a warm process, from an image's path to its detections."""
    images = link_images(data, rounds, stock / 'calls')
    with contextlib.redirect_stdout(sys.stderr):
        models = {'stock': stock, 'fp32': run, 'onnx': mmdet_regionlets.export(run, stock / 'model.onnx')}
    models |= {'bf16': run} if has_bfloat16() else {}
    commands = [
        [peer if side == 'stock' else sys.executable, '-m', 'benchmarks.callers', side, model, images]
        for side, model in models.items()
    ]
    theirs, *timings = take_turns(commands, rounds)
    for side, timing in zip([*models][1:], timings, strict=True):
        report(f'one call in Python, {side}', timing.ms, theirs.ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ('peer', 'run', 'baseline'):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument('--images', type=int, default=1000, help='for the long run of the predict command')
    parser.add_argument('--calls-only', action='store_true', help='time the calls in Python, and no command')
    args = parser.parse_args()
    print(hardware())
    print_header('interface', 'ours, ms', 'stock, ms', 'speed-up')
    with tempfile.TemporaryDirectory() as name:
        data = write_stock(args.baseline, stock := Path(name))
        if not args.calls_only:
            time_commands(args.peer, args.run, stock, data, args.images)
        time_calls(args.peer, args.run, stock, data)


if __name__ == '__main__':
    main()
