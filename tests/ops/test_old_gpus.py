"""Which GPUs get the Triton kernels. The GPU is a stand-in, and so are its tensors."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

from mmdet_regionlets.ops import backends


@pytest.fixture
def gpus(monkeypatch):
    """An empty tensor on each of a GTX 1080, a V100 and an H100."""
    with FakeTensorMode():
        tensors = [torch.empty(0, device='meta') for _ in range(3)]
    for index, tensor in enumerate(tensors):
        tensor.fake_device = torch.device('cuda', index)
    monkeypatch.setitem(backends.BACKENDS, 'cuda', 'cuda')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda gpu: [(6, 1), (7, 0), (9, 0)][gpu.index])
    backends._is_old_cached.cache_clear()
    yield tensors
    backends._is_old_cached.cache_clear()


def test_e4_each_gpu_before_sm_70_gets_the_references(gpus):
    assert [backends.backend(tensor) for tensor in gpus] == [None, 'cuda', 'cuda']


def test_e4_such_a_gpu_gets_no_kernel_that_is_meant_for_cuda_graphs(gpus):
    with backends.recording():
        assert [backends.is_recorded(tensor) for tensor in gpus] == [False, True, True]


def test_e3_triton_gets_a_cache_that_can_be_written(tmp_path, monkeypatch):
    knobs = pytest.importorskip('triton.knobs')
    (tmp_path / 'file').touch()
    monkeypatch.setenv('TRITON_CACHE_DIR', str(tmp_path / 'file/triton'))
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    with knobs.cache.scope():
        backends._module.__wrapped__('cuda', 'launch')
        assert knobs.cache.dir == str(tmp_path / 'mmdet-regionlets/triton')
