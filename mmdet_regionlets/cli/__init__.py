"""The ``regionlets`` command. PyTorch is imported only by the verbs that need it."""

import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import BrokenInstall, Terminated, UserError, needing_opencv
from . import library, training, using
from .parser import WEIGHTS, Parser, call
from .settings import settings_of


def _parser() -> Parser:
    parser = Parser(prog='regionlets', description='Train and run Deep Regionlets and decoupled RoI pooling detectors.')
    parser.add_argument('--version', action='version', version=__version__)
    for group in (training, using, library):
        group.add_verbs(parser)
    return parser


def _run(parser: Parser, argv: Sequence[str] | None) -> int:
    arguments = vars(parser.parse_args(argv))
    if (rank := arguments.pop('local_rank', None)) is not None:
        os.environ.setdefault('LOCAL_RANK', str(rank))
    try:
        if arguments.get('cfg_options'):
            arguments['cfg_options'] = settings_of(arguments['cfg_options'])
        with needing_opencv():
            return int(bool(arguments.pop('run')(**arguments)))
    except KeyboardInterrupt as stop:
        return 143 if isinstance(stop, Terminated) else 130
    except BrokenPipeError:  # As in `regionlets zoo | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError, BrokenInstall) as error:
        if arguments.get('verbose'):
            raise
        print('error:', ' '.join(str(error).split()), file=sys.stderr)
        return 1


def main(argv: Sequence[str] | None = None) -> int:
    return _run(_parser(), argv)


def test_tool(argv: Sequence[str] | None = None) -> int:
    """``tools/test.py``, which takes the config first, as MMDetection's does."""
    parser = Parser(description='measure AP')
    parser.add_argument('config', help='a config file or a zoo name')
    parser.add_argument('weights', metavar='checkpoint', help=WEIGHTS)
    training.add_test_options(parser)
    parser.set_defaults(run=call('apis.testing', 'test'))
    return _run(parser, argv)
