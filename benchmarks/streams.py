"""A folder and a video against the bare network and DetInferencer, and memory over 10,000 frames.

    python -m benchmarks.streams rates PEER_PYTHON RUN BASELINE_RUN
    python -m benchmarks.streams memory

The arguments are those of `benchmarks.interfaces`. Every side sees the same frames, and is warm. Ours decodes, draws
and writes everything. DetInferencer draws nothing, and writes JSON for the folder alone. The bare network is given
tensors that are ready.
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

import mmdet_regionlets
from mmdet_regionlets.datasets.shapes import write_shapes
from mmdet_regionlets.inference.pixels import to_pixels
from mmdet_regionlets.inference.sources import expand
from mmdet_regionlets.inference.video import VideoWriter

from .interfaces import write_stock
from .measure import hardware, memory_mib, print_header, print_row, spread
from .workers import take_turns

FRAMES_A_SCENE = 8


def panning(data: str | Path, count: int, size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Frames as from a camera that moves over one image of ``data`` after another."""
    scenes = (cv2.resize(to_pixels(image), size) for image in itertools.cycle(expand(data)))
    frames = (np.roll(scene, 3 * step, axis=1) for scene in scenes for step in range(FRAMES_A_SCENE))
    return itertools.islice(frames, count)


def write_video(path: Path, data: str | Path, count: int, size: tuple[int, int]) -> Path:
    with contextlib.closing(VideoWriter(path, size, Fraction(25))) as writer:
        for number, frame in enumerate(panning(data, count, size)):
            writer.add(frame, number / 25)
    return path


def time_rates(root: Path, peer: str, run: str, baseline: str, frames: int, rounds: int) -> None:
    data, size = write_stock(baseline, root), (640, 480)
    sources = dict(folder=root / 'frames', video=write_video(root / 'clip.mp4', data, frames, size))
    sources['folder'].mkdir()
    for number, frame in enumerate(panning(data, frames, size)):
        cv2.imwrite(str(sources['folder'] / f'{number:04}.jpg'), frame)
    worker = '-m', 'benchmarks.stream_workers'
    commands = [[sys.executable, *worker, 'bare', run, sources['folder'], root]]
    for source in sources.values():
        commands += [[sys.executable, *worker, 'ours', run, source, root], [peer, *worker, 'stock', root, source, root]]
    bare, *others = (1000 * frames / timing.ms for timing in take_turns(commands, rounds))
    print_header('source', 'images/s', 'bare network', 'share (aim: 90%)', 'DetInferencer', 'speed-up (aim: 2)')
    for name, ours, stock in zip(sources, others[::2], others[1::2], strict=True):
        share, speed_up = np.median(ours / bare), np.median(ours / stock)
        print_row(name, spread(ours), spread(bare), f'{share:.0%}', spread(stock), f'{speed_up:.2f}')


def watch_memory(root: Path, frames: int) -> None:
    """With a tiny untrained detector that reports five boxes a frame, and with every file that predict can write."""
    write_shapes(root / 'shapes', train=8, val=2)
    settings = {'recipe.image_size': 64, 'train_cfg.max_iters': 1, 'train_dataloader.num_workers': 0}
    settings |= dict.fromkeys(['val_dataloader', 'val_cfg', 'val_evaluator'])
    with contextlib.redirect_stdout(sys.stderr):
        run = mmdet_regionlets.train('regionlets-demo', root / 'shapes', work_dir=root / 'run', cfg_options=settings)
    limits = {'rpn.max_per_img': 8, 'rcnn.max_per_img': 5, 'rcnn.score_thr': 0}
    options = {f'model.test_cfg.{key}': value for key, value in limits.items()}
    video = write_video(root / 'long.mp4', root / 'shapes', frames, (160, 96))
    results = mmdet_regionlets.Predictor(run.weights, cfg_options=options).stream(
        video, out=root / 'out', format='coco', min_score=0
    )
    marks = {frames * tenths // 10 for tenths in (1, 2, 4, 6, 8, 10)}
    resident = {count: memory_mib('VmRSS') for count, _ in enumerate(results, 1) if count in marks}
    print_header('frames', *(f'{count:,}' for count in resident))
    print_row('resident MiB', *(f'{mib:.1f}' for mib in resident.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)
    rates, memory = parts.add_parser('rates'), parts.add_parser('memory')
    for name in ('peer', 'run', 'baseline'):
        rates.add_argument(name)
    rates.add_argument('--frames', type=int, default=40)
    rates.add_argument('--rounds', type=int, default=3)
    rates.set_defaults(measure=time_rates)
    memory.add_argument('--frames', type=int, default=10_000)
    memory.set_defaults(measure=watch_memory)
    arguments = vars(parser.parse_args())
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        arguments.pop('measure')(Path(name), **arguments)


if __name__ == '__main__':
    main()
