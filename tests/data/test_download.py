import hashlib
import io
import os
import tarfile
import zipfile
from pathlib import Path

import pytest
from torchvision.datasets.voc import DATASET_YEAR_DICT

from mmdet_regionlets import UserError
from mmdet_regionlets.cli import main
from mmdet_regionlets.datasets.download import ARCHIVES, Archive, download

from ..servers import Quiet, serving

CONTENT = os.urandom(5000)


@pytest.fixture
def offer(tmp_path, monkeypatch):
    def offer(name, member='VOCdevkit/a.jpg', digest=True):
        (path := tmp_path / 'server' / name).parent.mkdir(exist_ok=True)
        if name.endswith('.zip'):
            with zipfile.ZipFile(path, 'w') as archive:
                archive.writestr(member, CONTENT)
        else:
            with tarfile.open(path, 'w') as archive:
                (info := tarfile.TarInfo(member)).size = len(CONTENT)
                archive.addfile(info, io.BytesIO(CONTENT))
        md5 = hashlib.md5(path.read_bytes()).hexdigest() if digest else None
        monkeypatch.setitem(ARCHIVES, 'coco', [Archive(f'unused/{name}', md5, 'sub')])
        return path

    return offer


@pytest.mark.parametrize('name', ['a.tar', 'a.zip'])
def test_downloads_and_unpacks_once(offer, name):
    path = offer(name)
    with serving(path.parent) as url:
        assert main(['download', 'coco', '--mirror', url]) == 0
        path.unlink()
        assert main(['download', 'coco', '--mirror', url]) == 0
    assert Path('data/sub/VOCdevkit/a.jpg').read_bytes() == CONTENT


@pytest.mark.parametrize(('name', 'digest'), [('a.tar', True), ('a.zip', False)])
def test_a_changed_byte_is_refused(offer, name, digest):
    path = offer(name, digest=digest)
    path.write_bytes(path.read_bytes().replace(CONTENT, CONTENT[::-1]))
    with serving(path.parent) as url, pytest.raises(UserError, match='damaged'):
        download('coco', Path('data'), url)
    assert not list(Path('data').glob('*a.*'))


def test_a_broken_transfer_goes_on_where_it_stopped(offer):
    path, starts = offer('a.tar'), []

    class Halting(Quiet):
        def do_GET(self):
            starts.append(int(self.headers['Range'][6:-1]))
            rest = path.read_bytes()[starts[-1] :]
            self.send_response(206)
            self.send_header('Content-Length', len(rest))
            self.end_headers()
            self.wfile.write(rest if starts[1:] else rest[:3000])

    with serving(path.parent, Halting) as url:
        with pytest.raises(UserError, match='run this again'):
            download('coco', Path('data'), url)
        download('coco', Path('data'), url)
    assert starts == [0, 3000] and Path('data/sub/VOCdevkit/a.jpg').read_bytes() == CONTENT


def test_a_member_outside_the_folder_is_refused(offer):
    with serving(offer('a.tar', '../outside').parent) as url, pytest.raises(UserError):
        download('coco', Path('data'), url)
    assert not Path('data/outside').exists()


def test_e5_a_tar_unpacks_on_a_python_without_extraction_filters(offer, monkeypatch):
    stock = tarfile.TarFile.extractall
    monkeypatch.setattr(tarfile.TarFile, 'extractall', lambda self, path='.', members=None: stock(self, path, members))
    with serving(offer('a.tar').parent) as url:
        download('coco', Path('data'), url)
    assert Path('data/sub/VOCdevkit/a.jpg').read_bytes() == CONTENT


@pytest.mark.parametrize('kind', [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.REGTYPE])
def test_e5_links_pipes_and_absolute_names_are_refused(offer, kind, tmp_path):
    with tarfile.open(path := offer('a.tar', digest=False), 'w') as archive:
        member = tarfile.TarInfo(str(tmp_path / 'odd') if kind == tarfile.REGTYPE else 'odd')
        member.type, member.linkname = kind, '..'
        archive.addfile(member)
    with serving(path.parent) as url, pytest.raises(UserError, match='no plain file'):
        download('coco', Path('data'), url)
    assert not list(tmp_path.rglob('odd'))


def test_voc_digests_are_torchvisions():
    theirs = {entry['url'].rpartition('/')[2]: entry['md5'] for entry in DATASET_YEAR_DICT.values()}
    assert all(theirs[a.url.rpartition('/')[2]] == a.md5 for a in ARCHIVES['voc2007'] + ARCHIVES['voc2012'])
