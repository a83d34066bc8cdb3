import subprocess
import sys
import threading

import pytest
import torch

from devtools import literal
from mmdet_regionlets import ops
from mmdet_regionlets.ops.cpu import launch

from .cases import assert_same_with_gradients, leaf, one_level, random_rois


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize('threads', [1, 2])
def test_tasks_follow_pytorchs_thread_count(two_threads, threads):
    torch.set_num_threads(threads)
    seen = set()
    launch.run(lambda task, tasks: seen.add(threading.get_ident()), 4)
    assert len(seen) == threads


def test_an_error_in_a_task_is_raised(two_threads):
    with pytest.raises(ZeroDivisionError):
        launch.run(lambda task, tasks: 1 / (task - 1), 2)


def test_kernels_run_in_forked_loaders(two_threads):
    batch, rois = torch.randn(1, 40, 9, 9), random_rois(6, 1, 9, 9)

    def pool(_):
        return ops.roi_align(*one_level(batch, rois, 1), (2, 2))

    expected = pool(None)
    loader = torch.utils.data.DataLoader(
        [0, 1], num_workers=2, collate_fn=pool, multiprocessing_context='fork', timeout=60
    )
    assert [torch.equal(out, expected) for out in loader] == [True, True]


@pytest.mark.parametrize('count', [1, 20])
@pytest.mark.parametrize('channels', [50, 96, 128])
def test_two_tasks_share_a_backward_pass_with_or_without_maps_of_their_own(two_threads, count, channels):
    batch, rois, mixture = leaf(2, channels, 9, 11), random_rois(count, 2, 11, 9), leaf(count, 2)
    filters = literal.bank_filters((4, 8), (2,), (1, 1), True)
    ours = ops.gaussian_bank_pool(*one_level(batch, rois, 1), (3, 2), filters, mixture)
    assert_same_with_gradients(ours, literal.gaussian_bank(batch, rois, 1, (3, 2), filters, mixture), [batch, mixture])


def test_ops_import_without_mmdetection():
    code = "import sys; sys.modules.update(dict.fromkeys(['mmdet', 'mmcv', 'mmengine'])); import mmdet_regionlets.ops"
    assert subprocess.run([sys.executable, '-c', code], timeout=120).returncode == 0
