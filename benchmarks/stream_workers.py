"""The sides of `benchmarks.streams`, each in a process of its own."""

import sys
import tempfile

import torch

from .measure import Work
from .workers import serve


def stock_work(model: str, source: str, scratch: str) -> Work:
    import mmcv
    from mmdet.apis import DetInferencer

    detector = DetInferencer(f'{model}/config.py', f'{model}/weights.pth', 'cpu', palette='random', show_progress=False)
    assert 'mmdet_regionlets' not in sys.modules, 'the stock side must use nothing of this package'

    def work() -> None:
        if source.endswith('.mp4'):  # It takes no video, and fails to save JSON for frames.
            detector(list(mmcv.VideoReader(source)), no_save_vis=True)
        else:
            detector(source, out_dir=tempfile.mkdtemp(dir=scratch), no_save_vis=True, no_save_pred=False)

    return work


def work_of(side: str, model: str, source: str, scratch: str) -> Work:
    if side == 'stock':
        return stock_work(model, source, scratch)
    from mmdet_regionlets import Predictor
    from mmdet_regionlets.inference.pixels import to_pixels
    from mmdet_regionlets.inference.sources import expand

    detector = Predictor(model, device='cpu')
    if side == 'ours':
        return lambda: list(detector.stream(source, out=tempfile.mkdtemp(dir=scratch)))
    pack = detector.pipeline.transforms[-1]
    packed = [pack(detector.prepare(to_pixels(image)).resized) for image in expand(source)]
    batches = [{key: [value] for key, value in each.items()} for each in packed]
    return torch.no_grad()(lambda: [detector.model.test_step(batch) for batch in batches])


if __name__ == '__main__':
    serve(work_of)
