import os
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


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test writes into the checkout, or reads the user's zoo."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('REGIONLETS_ZOO', str(tmp_path / 'own-zoo'))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    yield
    torch.use_deterministic_algorithms(False)


_DATA = os.environ.get('REGIONLETS_TEST_DATA') and Path(os.environ['REGIONLETS_TEST_DATA']).resolve()


@pytest.fixture(scope='session')
def real_data():
    if not _DATA:
        pytest.skip('REGIONLETS_TEST_DATA does not name the folder with bccd, chess, voc-mini and coco-mini')
    return _DATA
