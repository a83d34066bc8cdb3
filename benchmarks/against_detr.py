"""Shipped weights against DETR with ResNet-50, from decoded pixels to detections, at the same precision.

    pip install transformers
    python -m benchmarks.against_detr PHOTOS

DETR gets its usual size, a short side of 800 pixels. Its weights come from the Hugging Face Hub.
"""

import argparse
import functools
import itertools
from typing import Any

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from mmdet_regionlets import Predictor
from mmdet_regionlets.inference.pixels import to_pixels
from mmdet_regionlets.inference.sources import expand

from .measure import hardware, print_header, print_row, spread, timed

DETR = 'facebook/detr-resnet-50'


@torch.no_grad()
def detr_on(processor: Any, model: Any, amp: bool, image: np.ndarray) -> Any:
    inputs = processor(images=image[..., ::-1].copy(), return_tensors='pt')
    with torch.autocast('cpu', torch.bfloat16, enabled=amp):
        outputs = model(**inputs)
    return processor.post_process_object_detection(outputs, target_sizes=[image.shape[:2]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('photos', help='a folder of images')
    parser.add_argument('--weights', default='voc-small')
    parser.add_argument('--images', type=int, default=5)
    parser.add_argument('--rounds', type=int, default=3)
    arguments = parser.parse_args()
    images = [to_pixels(each) for each in itertools.islice(expand(arguments.photos), arguments.images)]
    processor = AutoImageProcessor.from_pretrained(DETR)
    model = AutoModelForObjectDetection.from_pretrained(DETR, use_kernels=False)
    print(hardware())
    print_header('precision', f'{arguments.weights}, ms an image', 'DETR, ms an image', 'speed-up')
    for name, amp in (('fp32', False), ('bf16', True)):
        detectors = dict(
            ours=Predictor(arguments.weights, device='cpu', amp=amp),
            detr=functools.partial(detr_on, processor, model.eval(), amp),
        )
        works = {key: lambda detect=detect: [*map(detect, images)] for key, detect in detectors.items()}
        ours, theirs = (times / len(images) for times in timed(works, 0, arguments.rounds).values())
        print_row(name, spread(ours), spread(theirs), f'{np.median(theirs) / np.median(ours):.2f}')


if __name__ == '__main__':
    main()
