"""The verbs that put trained weights to use."""

from typing import Any

from .parser import WEIGHTS, Parser, call, imported


def add_verbs(parser: Parser) -> None:
    sub = parser.verb('predict', _predict, 'detect objects; write pictures, videos and JSON')
    sub.add_argument('weights', help=WEIGHTS)
    sub.add_argument('images', nargs='+', metavar='IMAGE|FOLDER|VIDEO', help="or a pattern, such as 'a/**/*.jpg'")
    sub.add_argument('--out', metavar='DIR', help='the folder for the results (default: a new one in work_dirs/)')
    sub.add_argument(
        '--format', choices=['coco', 'yolo', 'voc', 'csv'], help='also write the images and boxes as a labelled set'
    )
    sub.add_argument('--regions', action='store_true', help="draw each detection's learned regions")
    sub.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU, if there is one)')
    sub.share('--min-score --amp --config --zoo --cfg-options')

    sub = parser.verb(
        'export', call('apis.exporting', 'export'), 'write one ONNX file, from an image to its detections'
    )
    sub.add_argument('weights', help=WEIGHTS)
    sub.add_argument('--out', metavar='FILE.onnx', help='default: named after the weights, in this folder')
    sub.share('--min-score --config --zoo --cfg-options')


def _predict(**arguments: Any) -> bool:
    return imported('apis.predict_command', 'run')(**arguments)
