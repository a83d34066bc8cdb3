import gc
import os
import signal
from pathlib import Path

import pytest

if 'PYTEST_XDIST_WORKER' in os.environ:  # Before PyTorch is imported: idle OpenMP threads spin.
    os.environ['OMP_NUM_THREADS'] = '1'
os.environ['PYTORCH_NVML_BASED_CUDA_CHECK'] = '1'  # Asking for a GPU must not spoil it for forked processes.

import torch
from hypothesis import settings

if not torch.cuda.is_available():  # Before Triton is imported.
    os.environ.setdefault('TRITON_INTERPRET', '1')

settings.register_profile('seeded', derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile('seeded')


def pytest_collection_finish():
    """Exempt the imported modules from garbage collection. mmengine collects for each data set that it builds."""
    gc.freeze()


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test writes into the checkout, or reads the user's zoo."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('REGIONLETS_ZOO', str(tmp_path / 'own-zoo'))


@pytest.fixture(autouse=True, scope='session')
def interruptible():
    """A shell starts a background job with Ctrl-C ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    yield
    torch.use_deterministic_algorithms(False)


_DATA = os.environ.get('REGIONLETS_TEST_DATA') and Path(os.environ['REGIONLETS_TEST_DATA']).resolve()


@pytest.fixture(scope='session')
def real_data():
    """Only for tests of the real files themselves. All others use the generated shapes."""
    if not _DATA:
        pytest.skip('REGIONLETS_TEST_DATA does not name the folder with bccd, chess, voc-mini and coco-mini')
    return _DATA


@pytest.fixture(scope='session')
def devkit_shapes(tmp_path_factory):
    """The generated shapes as a VOCdevkit. Read-only."""
    from .shapes_as import write_devkit

    write_devkit(root := tmp_path_factory.mktemp('devkit'))
    return root


@pytest.fixture(scope='session')
def coco_shapes(tmp_path_factory):
    """The generated shapes as COCO 2017. Read-only."""
    from .shapes_as import write_coco

    write_coco(root := tmp_path_factory.mktemp('coco'))
    return root
