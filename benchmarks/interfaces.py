"""Prediction through each interface: python -m benchmarks.interfaces RUN_DIR IMAGE_FOLDER"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mmdet_regionlets import Predictor
from mmdet_regionlets.apis.prediction import expand

from .measure import hardware, print_header, print_row, spread, timed


def seconds(*command: object) -> str:
    start = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, capture_output=True)
    return f'{time.perf_counter() - start:.1f} s'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('run')
    parser.add_argument('folder')
    args = parser.parse_args()
    images, command = expand(args.folder)[:50], Path(sys.executable).with_name('regionlets')
    print(hardware())
    print_header('interface', 'time')
    print_row('`regionlets --help`', seconds(command, '--help'))
    print_row(
        '`import mmdet.apis`, the floor for a command that loads a model',
        seconds(sys.executable, '-c', 'import mmdet.apis'),
    )
    with tempfile.TemporaryDirectory() as out:
        for count in (1, len(images)):
            print_row(
                f'`regionlets predict`, {count} of the images',
                seconds(command, 'predict', args.run, *images[:count], '--out', out),
            )
    detector = Predictor(args.run)
    print_row('`Predictor`, each call', spread(timed({'call': lambda: detector(images[0])}, 3)['call']) + ' ms')


if __name__ == '__main__':
    main()
