"""The choice of a device. GPUs and Apple's mps are stand-ins here, which fail as soon as they are used."""

import pytest
import torch
from mmengine.device import get_device
from mmengine.device import utils as mmengine_devices

import mmdet_regionlets
from mmdet_regionlets import UserError
from mmdet_regionlets.compat import cpu_amp
from mmdet_regionlets.engine.data_on_disk import Data
from mmdet_regionlets.engine.devices import choose_device, using_device
from mmdet_regionlets.engine.plan import Machine, make_plan
from mmdet_regionlets.engine.precision import use_amp
from mmdet_regionlets.engine.runner import RegionletsRunner
from mmdet_regionlets.engine.settings import load_config, make_request
from mmdet_regionlets.zoo.index import find_config

from . import tiny

AMP = {'optim_wrapper.type': 'AmpOptimWrapper', 'optim_wrapper.loss_scale': 'dynamic'}


@pytest.fixture
def two_gpus(monkeypatch):
    def start_cuda():
        raise AssertionError('CUDA was started')

    monkeypatch.setattr(mmengine_devices, 'DEVICE', 'cuda')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: 2)
    monkeypatch.setattr(torch.cuda, 'get_arch_list', lambda: ['sm_75', 'sm_100', 'compute_120'])
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda device=None: (8, 6))
    monkeypatch.setattr(torch.cuda, '_lazy_init', start_cuda)


@pytest.fixture
def apple_silicon(monkeypatch):
    monkeypatch.setattr(mmengine_devices, 'DEVICE', 'mps')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    monkeypatch.setattr(torch.mps, 'is_available', lambda: True)


def train_in_mixed_precision(shapes, **start):
    """The runner after a run that was planned for the machine's own device."""
    request = make_request(load_config(find_config('regionlets-demo')), tiny.settings(1) | AMP, shapes)
    runner = RegionletsRunner.from_plan(make_plan(request, Data(), Machine.current()), 'run', **start)
    runner.train()
    return runner


def assert_ran_on_the_cpu(runner):
    assert runner.iter == 1 and {parameter.device.type for parameter in runner.model.parameters()} == {'cpu'}
    assert type(runner.optim_wrapper).__name__ == ('CpuAmpOptimWrapper' if cpu_amp.has_bfloat16() else 'OptimWrapper')


def test_e2_apple_silicon_trains_on_its_cpu(apple_silicon, shapes):
    assert choose_device(None) == torch.device('cpu')
    assert_ran_on_the_cpu(train_in_mixed_precision(shapes))
    assert get_device() == 'mps'


def test_e2_mps_is_used_when_named_but_without_mixed_precision(apple_silicon, capsys):
    assert choose_device('mps') == torch.device('mps')
    assert not use_amp(True, 'mps') and 'fp32' in capsys.readouterr().err


def test_e2_a_run_on_the_cpu_never_starts_cuda(two_gpus, shapes):
    assert_ran_on_the_cpu(train_in_mixed_precision(shapes, device='cpu'))
    assert get_device() == 'cuda' and torch.cuda.is_available()
    assert 'device' not in load_config('run/config.py')


def test_e2_every_verb_stays_on_the_cpu_when_asked(two_gpus, shapes):
    run = tiny.train(shapes, 1, validate=True, device='cpu', amp=True)
    in_process = {'test_dataloader.num_workers': 0}
    assert 'mAP50' in mmdet_regionlets.test(run.weights, device='cpu', amp=True, cfg_options=in_process)
    assert mmdet_regionlets.Predictor(run.weights, device='cpu', amp=True)(shapes / 'val/0000.png', min_score=0)


@pytest.mark.parametrize(('name', 'chosen'), [(None, 'cuda'), ('cuda:1', 'cuda:1'), ('1', 'cuda:1'), (0, 'cuda:0')])
def test_e2_a_gpu_is_the_default_and_goes_by_its_number(two_gpus, name, chosen):
    assert choose_device(name) == torch.device(chosen)


def test_e2_the_device_in_use_is_the_default_until_an_error_ends_it(two_gpus):
    with pytest.raises(ZeroDivisionError), using_device('cpu'):
        assert choose_device(None).type == Machine.current().device == 'cpu'
        raise ZeroDivisionError
    assert choose_device(None).type == 'cuda'


@pytest.mark.parametrize(
    ('name', 'cause'),
    [('gpu', 'no such name'), ('', 'no such name'), ('0,1', 'no such name'), ('cuda:2', 'cuda:1'), ('meta', 'no meta')],
)
def test_e2_a_device_that_is_not_there_is_one_line(two_gpus, name, cause):
    with pytest.raises(UserError, match=f'cannot use the device {name!r} .*{cause}'):
        choose_device(name)


def test_e4_a_gpu_older_than_the_build_of_pytorch_is_named(two_gpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda device=None: (6, 1))
    with pytest.raises(UserError, match='sm_61.*needs sm_75.*--device cpu'):
        choose_device(None)
    monkeypatch.setattr(torch.cuda, 'get_arch_list', lambda: ['sm_50', 'sm_60', 'sm_90'])
    assert choose_device(None).type == 'cuda'
