"""The ``regionlets`` command. PyTorch is imported only by the verbs that need it."""

import argparse
import importlib
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import _regionlets_boot

from . import __version__
from .errors import Terminated, UserError
from .run_folder import SHOWN_SCORE

_WEIGHTS = 'a weights file, a run folder or a published name'

_OPTIONS: dict[str, dict[str, Any]] = {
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
    '--min-score': dict(type=float, default=SHOWN_SCORE, help='default: %(default)s'),
    '--json': dict(action='store_true', help='print JSON'),
}
_PATH_SETTINGS = ('load_from', 'data_root', 'work_dir', 'ann_file', 'checkpoint')  # Their commas make no list.
_INNER_SPACES = re.compile(r'(?<=[^ ,[(]) +(?=[^ ,\])])')
_RUN_OPTIONS = '--data --exif --work-dir --amp --cfg-options --launcher --local-rank --local_rank --verbose'


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f'error: {message}; see `{self.prog} --help`\n')

    def share(self, names: str) -> None:
        for name in names.split():
            self.add_argument(name, **_OPTIONS[name])


def _add_test_options(parser: _Parser) -> None:
    parser.share(f'{_RUN_OPTIONS} --zoo')
    parser.add_argument('--split', help="the split to test on, or 'all'")
    parser.add_argument('--out', metavar='FILE.pkl', help="write the detections in MMDetection's format")
    parser.add_argument('--show', action='store_true', help='show each result in a window')
    parser.add_argument('--show-dir', metavar='DIR', help='write each result as a picture')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds to show each result')
    parser.add_argument('--tta', action='store_true', help='also test on flipped images, and merge')


def _parser() -> _Parser:
    parser = _Parser(
        prog='regionlets', description='Train and run Deep Regionlets and decoupled RoI pooling detectors.'
    )
    parser.add_argument('--version', action='version', version=__version__)
    verbs = parser.add_subparsers(required=True, metavar='VERB')

    def verb(name: str, run: Callable[..., Any], summary: str) -> _Parser:
        sub = verbs.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        return sub

    sub = verb('train', _call('apis.training', 'train'), 'train a detector')
    sub.add_argument(
        'config',
        nargs='?',
        default=argparse.SUPPRESS,
        help='a config file or a zoo name (default: regionlets-dino-small)',
    )
    sub.share(_RUN_OPTIONS)
    sub.add_argument('--resume', nargs='?', const=True, default=False, metavar='FILE', help='go on with a stopped run')
    sub.add_argument('--auto-scale-lr', action='store_true', help="scale the rate to the batch (the zoo's configs do)")

    sub = verb('test', _call('apis.testing', 'test'), 'measure AP')
    sub.add_argument('weights', help=_WEIGHTS)
    sub.share('--config')
    _add_test_options(sub)

    sub = verb('predict', _predict, 'detect objects; write pictures and JSON')
    sub.add_argument('weights', help=_WEIGHTS)
    sub.add_argument('images', nargs='+', metavar='IMAGE|FOLDER')
    sub.add_argument('--out', metavar='DIR', help='the folder for the results (default: a new one in work_dirs/)')
    sub.add_argument('--regions', action='store_true', help="draw each detection's learned regions")
    sub.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU, if there is one)')
    sub.share('--min-score --amp --config --zoo --cfg-options')

    sub = verb('export', _call('apis.exporting', 'export'), 'write one ONNX file, from an image to its detections')
    sub.add_argument('weights', help=_WEIGHTS)
    sub.add_argument('--out', metavar='FILE.onnx', help='default: named after the weights, in this folder')
    sub.share('--min-score --config --zoo --cfg-options')

    sub = verb('study', _call('apis.studying', 'study'), "compare RoI heads on a frozen trunk's cached maps")
    sub.add_argument('configs', nargs='+', metavar='CONFIG', help='config files or zoo names; their RoI heads are used')
    sub.add_argument('--data', required=True, **_OPTIONS['--data'])
    sub.add_argument('--final', action='store_true', help='train on train and val, and score on test')
    sub.add_argument('--seeds', type=int, default=1, metavar='N', help='runs of each head (default: %(default)s)')
    sub.add_argument('--work-dir', default='work_dirs/study', metavar='DIR', help='default: %(default)s')
    sub.add_argument('--results', metavar='FILE', help='default: results.jsonl in the work folder')
    sub.add_argument('--amp', action='store_true', help='bf16, on GPUs and on CPUs that have it')
    sub.share('--exif --cfg-options')

    sub = verb('check', _check, 'report the classes, counts and problems of a data folder')
    sub.add_argument('data', **_OPTIONS['--data'])
    sub.share('--exif --json')

    sub = verb('publish', _call('apis.publishing', 'publish'), "add a run's weights to a zoo")
    sub.add_argument('run_dir', metavar='RUN_DIR')
    sub.add_argument('--name', help="the name in the zoo (default: the run folder's)")
    sub.share('--zoo --data')

    sub = verb('download', _call('datasets.download', 'download'), "download, check and unpack the reports' data")
    sub.add_argument('name', choices=['voc2007', 'voc2012', 'coco', 'coco-test'])
    sub.add_argument('--root', type=Path, default=Path('data'), metavar='DIR', help='default: %(default)s')
    sub.add_argument('--mirror', metavar='URL', help='another server that has the archives')

    verb('zoo', _zoo, 'list configs and published weights').share('--zoo --json')
    verb('demo', _call('apis.demo', 'demo'), 'train a small detector on generated shapes, or on --data').share('--data')
    return parser


def _verb(module: str, name: str) -> Callable[..., Any]:
    function = getattr(importlib.import_module(f'.{module}', __package__), name)
    _regionlets_boot.imported()
    return function


def _call(module: str, name: str) -> Callable[..., None]:
    def run(**arguments: Any) -> None:
        _verb(module, name)(**arguments)

    return run


def _predict(**arguments: Any) -> bool:
    return _verb('apis.predict_command', 'run')(**arguments)


def _check(data: str, exif: str | None, json: bool) -> bool:
    report = _verb('apis.checking', 'check')(data, exif)
    _print_json(report) if json else _verb('apis.check_text', 'print_check')(report)
    return any(problem['severity'] == 'error' for problem in report['problems'])


def _zoo(zoo: str | None, json: bool) -> None:
    entries = _verb('apis.listing', 'list_zoo')(zoo)
    if json:
        _print_json(entries)
        return
    width = max(len(entry['name']) for entry in entries)
    for entry in entries:
        print(
            f'{entry["name"]:{width}}  {"weights" if entry["weights"] else "config "}  {" ".join(entry["table_rows"])}'
        )


def _print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def _settings(pairs: list[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        key, equals, text = pair.partition('=')
        if key.rpartition('.')[2] in _PATH_SETTINGS and text not in ('', 'None'):
            settings[key] = text
        elif equals and text.count('[') == text.count(']') and text.count('(') == text.count(')'):
            settings[key] = _setting_value(text)
        else:
            raise UserError(f'--cfg-options takes KEY=VALUE with no spaces and with closed brackets, not {pair!r}')
    return settings


def _setting_value(text: str) -> Any:
    """As MMDetection reads it, but ``traffic light`` keeps its space."""
    from mmengine.config import DictAction

    from .engine.config_tree import map_strings

    value = DictAction._parse_iterable(_INNER_SPACES.sub(lambda spaces: '\0' * len(spaces[0]), text))
    return map_strings(value, lambda word: word.replace('\0', ' '))


def _run(parser: _Parser, argv: Sequence[str] | None) -> int:
    arguments = vars(parser.parse_args(argv))
    if (rank := arguments.pop('local_rank', None)) is not None:
        os.environ.setdefault('LOCAL_RANK', str(rank))
    try:
        if arguments.get('cfg_options'):
            arguments['cfg_options'] = _settings(arguments['cfg_options'])
        return int(bool(arguments.pop('run')(**arguments)))
    except KeyboardInterrupt as stop:
        return 143 if isinstance(stop, Terminated) else 130
    except BrokenPipeError:  # As in `regionlets zoo | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        if arguments.get('verbose'):
            raise
        print('error:', ' '.join(str(error).split()), file=sys.stderr)
        return 1


def main(argv: Sequence[str] | None = None) -> int:
    return _run(_parser(), argv)


def test_tool(argv: Sequence[str] | None = None) -> int:
    """``tools/test.py``, which takes the config first, as MMDetection's does."""
    parser = _Parser(description='measure AP')
    parser.add_argument('config', help='a config file or a zoo name')
    parser.add_argument('weights', metavar='checkpoint', help=_WEIGHTS)
    _add_test_options(parser)
    parser.set_defaults(run=_call('apis.testing', 'test'))
    return _run(parser, argv)
