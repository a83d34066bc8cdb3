"""Run by test_format1.py with the code of release d6d0a95: writes that release's runs, zoo and results."""

import importlib.util
import json
import pkgutil
import signal
import sys
from pathlib import Path

from mmengine.model import BaseModel

import mmdet_regionlets
from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.ops.backends import references_only

vars(pkgutil).setdefault('find_loader', importlib.util.find_spec)  # That release did not run on Python 3.14.


def train_and_stop(data, run, options):
    """Stops in step 4, after the validation of step 3."""
    stock, steps = BaseModel.parse_losses, []

    def parse_losses(self, losses):
        steps.append(None)
        if len(steps) == 4:
            signal.raise_signal(signal.SIGINT)
        return stock(self, losses)

    BaseModel.parse_losses = parse_losses
    try:
        mmdet_regionlets.train('regionlets-demo', data, work_dir=run, cfg_options=options)
    except KeyboardInterrupt:
        BaseModel.parse_losses = stock


def main(options, image):
    results = {'code': mmdet_regionlets.__file__}
    for name in ('flat', 'voc'):
        train_and_stop(name, f'{name}-run', options)
        folder = Folder(name)
        results[name] = {
            role: [record.image for record in folder.select(split)] for role, split in folder.roles.items()
        }
        results[name]['detections'] = mmdet_regionlets.Predictor(f'{name}-run')(image, min_score=0)
    mmdet_regionlets.publish('flat-run', 'zoo', name='flat')
    Path('results.json').write_text(json.dumps(results))


if __name__ == '__main__':
    with references_only():  # The archive has no compiled kernels.
        main(json.loads(sys.argv[1]), sys.argv[2])
