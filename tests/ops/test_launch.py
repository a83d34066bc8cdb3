import subprocess
import sys
import threading

import pytest
import torch

from mmdet_regionlets import ops
from mmdet_regionlets.ops.cpu import launch

from .cases import one_level, random_rois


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


def test_ops_import_without_mmdetection():
    code = "import sys; sys.modules.update(dict.fromkeys(['mmdet', 'mmcv', 'mmengine'])); import mmdet_regionlets.ops"
    assert subprocess.run([sys.executable, '-c', code], timeout=120).returncode == 0
