"""The parser, and the options that several verbs share."""

import argparse
import importlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import _regionlets_boot

WEIGHTS = 'a weights file, a run folder or a published name'

OPTIONS: dict[str, dict[str, Any]] = {
    '--data': dict(
        metavar='DIR|FILE',
        help='images with VOC, COCO, YOLO, labelme, CVAT or CSV labels: their folder, or a file such as data.yaml',
    ),
    '--exif': dict(choices=['raw', 'turned'], help='the frame of boxes on images that EXIF turns, where no file tells'),
    '--work-dir': dict(metavar='DIR', help='the folder for this run (default: a new one in work_dirs/)'),
    '--zoo': dict(metavar='DIR|URL', help='a zoo of published weights (default: $REGIONLETS_ZOO, or your own)'),
    '--config': dict(help='a config to use in place of the one stored in the weights'),
    '--cfg-options': dict(
        nargs='+', action='extend', metavar='KEY=VALUE', help='settings to override, as in MMDetection'
    ),
    '--launcher': dict(
        choices=['none', 'pytorch', 'slurm', 'mpi'], default='none', help='set by the tools/*.sh scripts'
    ),
    '--local-rank': dict(type=int, help=argparse.SUPPRESS),
    '--local_rank': dict(type=int, help=argparse.SUPPRESS),
    '--verbose': dict(action='store_true', help="print MMDetection's whole log"),
    '--amp': dict(action='store_true', help='mixed precision: fp16 on GPUs, bf16 on CPUs that have it'),
    '--min-score': dict(type=float, help='default: the threshold stored with the weights, or else 0.3'),
    '--json': dict(action='store_true', help='print JSON'),
}
RUN_OPTIONS = '--data --exif --work-dir --amp --cfg-options --launcher --local-rank --local_rank --verbose'


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f'error: {message}; see `{self.prog} --help`\n')

    def share(self, names: str) -> None:
        for name in names.split():
            self.add_argument(name, **OPTIONS[name])

    @cached_property
    def _verbs(self) -> Any:
        return self.add_subparsers(required=True, metavar='VERB')

    def verb(self, name: str, run: Callable[..., Any], summary: str) -> 'Parser':
        """Add a verb. The command fails if ``run`` returns something true."""
        sub = self._verbs.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        return sub


def imported(module: str, name: str) -> Callable[..., Any]:
    function = getattr(importlib.import_module(f'..{module}', __package__), name)
    _regionlets_boot.imported()
    return function


def call(module: str, name: str) -> Callable[..., None]:
    def run(**arguments: Any) -> None:
        imported(module, name)(**arguments)

    return run
