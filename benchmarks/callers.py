"""The Python interfaces of `benchmarks.interfaces`, each in a process of its own."""

import itertools
import sys
from pathlib import Path

import torch

from .measure import Work
from .workers import serve


def work_of(side: str, model: str, folder: str) -> Work:
    images = itertools.cycle(sorted(map(str, Path(folder).iterdir())))
    if side == 'stock':
        from mmdet.apis import inference_detector, init_detector

        stock = init_detector(f'{model}/config.py', f'{model}/weights.pth', palette='random', device='cpu')
        assert 'mmdet_regionlets' not in sys.modules, 'the stock side must use nothing of this package'
        return lambda: inference_detector(stock, next(images))
    if side == 'onnx':
        import cv2
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()  # As many as the other sides have.
        session = onnxruntime.InferenceSession(model, settings)
        return lambda: session.run(None, {'rgb': cv2.imread(next(images), cv2.IMREAD_COLOR_RGB)})
    from mmdet_regionlets import Predictor

    detector = Predictor(model, amp=side == 'bf16')
    return lambda: detector(next(images))


if __name__ == '__main__':
    serve(work_of)
