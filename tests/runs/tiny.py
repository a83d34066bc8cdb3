"""Very short runs, in this process or in one that starts quickly."""

import multiprocessing
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from mmengine.model import BaseModel
from PIL import Image

import mmdet_regionlets
from mmdet_regionlets.datasets.folder import DetectionFolderDataset
from mmdet_regionlets.engine.checkpoints import read_checkpoint

from ..support import IN_PROCESS

PROCESSES = multiprocessing.get_context('forkserver')
PROCESSES.set_forkserver_preload(['mmdet_regionlets.apis.training'])
UNVALIDATED = dict(val_dataloader=None, val_cfg=None, val_evaluator=None)


def settings(steps=2, **more):
    tiny = {'train_cfg.max_iters': steps, 'train_cfg.val_interval': steps, 'train_dataloader.batch_size': 2}
    return {**IN_PROCESS, **tiny, 'default_hooks.checkpoint.interval': steps, **more}


def train(data, steps=2, more=None, validate=False, config='regionlets-demo', **kwargs):
    options = {**settings(steps), **({} if validate else UNVALIDATED), **(more or {})}
    return mmdet_regionlets.train(config, data, cfg_options=options, **kwargs)


def weights(path):
    return read_checkpoint(path)['state_dict']


def in_each_step(monkeypatch, act):
    """Call ``act(number of the step, losses)`` in each training step, before the losses are summed."""
    stock, calls = BaseModel.parse_losses, []

    def parse_losses(self, losses):
        calls.append(None)
        act(len(calls), losses)
        return stock(self, losses)

    monkeypatch.setattr(BaseModel, 'parse_losses', parse_losses)


@contextmanager
def stopped_in_step(step, number=signal.SIGINT):
    """The run within gets a signal in that step of this start, and must stop."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        in_each_step(patch, lambda now, _: now == step and signal.raise_signal(number))
        yield


def write_pairs(root, count, seed=0):
    """A folder without splits: noise images, each with a ``cat`` or a ``dog`` in an XML file beside it."""
    (root := Path(root)).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    for index in range(count):
        Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8)).save(root / f'{seed}-{index}.png')
        box = f'<bndbox><xmin>{4 + index % 20}</xmin><ymin>8</ymin><xmax>50</xmax><ymax>40</ymax></bndbox>'
        labels = f'<object><name>{"dog" if index % 2 else "cat"}</name>{box}</object>'
        (root / f'{seed}-{index}.xml').write_text(f'<annotation>{labels}</annotation>')
    return root


def renamed_copy(source, target):
    """The images of `write_pairs` in another place, under other names and in another order."""
    (target := Path(target)).mkdir()
    for index, image in enumerate(sorted(Path(source).glob('*.png'), reverse=True)):
        for ending in ('.png', '.xml'):
            shutil.copy(image.with_suffix(ending), target / f'photo {index:02}{ending}')
    return target


@contextmanager
def watching_images():
    """The bytes of the images that are loaded within, under ``'train'`` and ``'scored'``."""
    loaded, stock = {'train': set(), 'scored': set()}, DetectionFolderDataset.prepare_data

    def prepare_data(self, index):
        loaded['scored' if self.test_mode else 'train'].add(Path(self.get_data_info(index)['img_path']).read_bytes())
        return stock(self, index)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DetectionFolderDataset, 'prepare_data', prepare_data)
        yield loaded


def snapshot(folder):
    """All that could tell of a write."""
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in (folder, *folder.rglob('*'))}
