"""Images that are read by several processes give what one process gives."""

import os

import pytest

from mmdet_regionlets import UserError, check
from mmdet_regionlets.annotations import visiting
from mmdet_regionlets.annotations.ledger import Ledger

from .layouts import picture, write, xml


def use_workers(monkeypatch):
    monkeypatch.setattr(visiting, '_TRIAL_SECONDS', 0)
    monkeypatch.setattr(visiting, '_WORTH_A_WORKER', 1e-9)
    monkeypatch.setattr(visiting, '_cores', lambda: 2)


def test_workers_give_the_same_report(monkeypatch, tmp_path):
    for n in range(11):
        picture(tmp_path / f'{n}.{"png" if n % 3 == 0 else "jpg"}')
        write(tmp_path / f'{n}.xml', xml([(f'class {n % 2}', (1, 2, 30, 20))]))
    write(tmp_path / '7.jpg', 'no image')
    alone = check(tmp_path)
    use_workers(monkeypatch)
    assert check(tmp_path) == alone and alone['problems'][0]['file'] == str(tmp_path / '7.jpg')


@pytest.mark.skipif(not os.path.exists('/proc/self'), reason='it tells processes apart by /proc/self')
def test_the_work_is_shared_and_keeps_its_order(monkeypatch):
    use_workers(monkeypatch)
    paths = ['/proc/self' + '/.' * n for n in range(8)]
    readers = visiting.visit(os.path.realpath, paths, Ledger())
    assert list(readers) == paths and len(set(readers.values())) == 3


def test_a_worker_that_fails_is_an_error(monkeypatch):
    use_workers(monkeypatch)
    with pytest.raises(UserError, match='other images failed .ValueError'):
        visiting.visit(int, ['1', '2', '3', '4', 'x'], Ledger())
