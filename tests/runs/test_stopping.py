"""A run's folder is its own, a signal saves the run, and a full disk loses nothing."""

import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from mmdet_regionlets import UserError, run_folder
from mmdet_regionlets.cli import main
from mmdet_regionlets.datasets.folder import DetectionFolderDataset
from mmdet_regionlets.engine import RegionletsRunner
from mmdet_regionlets.engine.checkpoints import read_checkpoint
from mmdet_regionlets.engine.settings import load_config

from ..servers import free_port
from ..support import options
from . import tiny


def train_words(data, steps, **more):
    settings = options(tiny.settings(steps) | tiny.UNVALIDATED | more)
    return ['train', 'regionlets-demo', '--data', str(data), '--work-dir', 'run', *settings]


def saved_steps():
    return sorted(int(read_checkpoint(path)['optimizer']['state'][0]['step']) for path in Path('run').glob('iter*.pth'))


@pytest.mark.parametrize('resume', [False, True])
def test_u6_a_second_run_in_a_folder_is_refused_and_the_first_goes_on(shapes, monkeypatch, resume):
    def second_run(step, _):
        before = tiny.snapshot(Path('work_dirs/a'))
        with pytest.raises(UserError, match='another run is training in work_dirs/a'):
            tiny.train(shapes, 1, work_dir='work_dirs/a', resume=resume)
        after = tiny.snapshot(Path('work_dirs/a'))
        refused.append({path.name for path in before | after if before.get(path) != after.get(path)} - {'.lock'})

    refused = []
    tiny.in_each_step(monkeypatch, second_run)
    assert tiny.train(shapes, 1, work_dir='work_dirs/a').weights.name == 'iter_1.pth' and refused == [set()]


def test_u6_the_lock_holds_under_mmdetections_tool_too(stopped):
    shutil.copytree(stopped.run, 'run')
    cfg = load_config('run/config.py')
    cfg.merge_from_dict(dict(work_dir='run', resume=True))
    runner = RegionletsRunner.from_cfg(cfg)
    with run_folder.locked(Path('run')), pytest.raises(UserError, match='another run is training'):
        runner.train()
    shutil.copy('run/iter_4.pth', 'run/iter_5.pth')  # As if another run had come and gone since the planning.
    with pytest.raises(UserError, match='another run has just trained'):
        runner.train()


def test_u6_a_signal_during_validation_saves_the_steps_before_it(shapes, monkeypatch):
    stock = DetectionFolderDataset.prepare_data

    def prepare_data(self, index):
        if self.test_mode:
            signal.raise_signal(signal.SIGTERM)
        return stock(self, index)

    monkeypatch.setattr(DetectionFolderDataset, 'prepare_data', prepare_data)
    with pytest.raises(KeyboardInterrupt):
        tiny.train(shapes, 9, {'train_cfg.val_interval': 2}, validate=True, work_dir='run')
    assert saved_steps() == [2] and read_checkpoint('run/iter_2.pth')['meta']['iter'] == 2
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def _job(folder, words, signalled, variables):
    """One process of a job. In its third step it is told to end, twice, and so are its loaders."""

    def signal_all(step, _):
        if step == 3 and signalled:
            for process in multiprocessing.active_children():  # From a process that is not their parent.
                subprocess.run(['sh', '-c', f'kill -TERM {process.pid}'], check=True)
            time.sleep(0.2)
            for _ in range(2):
                signal.raise_signal(signal.SIGTERM)

    os.chdir(folder)
    os.environ.update(variables)
    tiny.in_each_step(pytest.MonkeyPatch(), signal_all)
    sys.exit(main(words))


def exit_codes(*jobs):
    processes = [tiny.PROCESSES.Process(target=_job, args=(Path.cwd(), *job)) for job in jobs]
    for process in processes:
        process.start()
    try:
        for process in processes:
            process.join(120)
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_u6_sigterm_to_every_process_of_a_job_saves_the_step(shapes):
    words = train_words(
        shapes, 100, **{'train_dataloader.num_workers': 1, 'train_dataloader.multiprocessing_context': 'fork'}
    )
    assert exit_codes((words, True, {})) == [143] and saved_steps() == [3]


def test_u6_processes_stop_together_when_one_gets_the_signal(shapes):
    words = [*train_words(shapes, 100), '--launcher', 'pytorch']
    shared = dict(MASTER_ADDR='127.0.0.1', MASTER_PORT=str(free_port()), WORLD_SIZE='2')
    if torch.cuda.is_available():
        pytest.skip('a GPU is used')
    jobs = [(words, rank == '1', dict(shared, RANK=rank, LOCAL_RANK=rank)) for rank in '01']
    assert exit_codes(*jobs) == [143, 143] and saved_steps() == [3]


@contextmanager
def file_sizes():
    """Gives a function that sets how large a file may grow, which is how a quota fails a write."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize('room', [0, 1 << 20], ids=['for nothing', 'for half a checkpoint'])
def test_u6_a_full_disk_gets_one_line_and_spares_the_last_checkpoint(shapes, room, capsys):
    words = train_words(shapes, 3, **{'default_hooks.checkpoint.interval': 1})
    with file_sizes() as limit, pytest.MonkeyPatch.context() as patch:
        tiny.in_each_step(patch, lambda step, _: step == 2 and limit(room))
        assert main(words) == 1
    (line,) = [line for line in capsys.readouterr().err.splitlines() if line and 'training:' not in line]
    assert line.startswith('error: cannot write in run (File too large); make room') and '--resume' in line
    assert saved_steps() == [1] and not list(Path('run').glob('.*.partial'))
