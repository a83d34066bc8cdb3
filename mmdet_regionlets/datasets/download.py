"""Downloads, checks and unpacks VOC and COCO. Every step can be interrupted and run again."""

import http.client
import shutil
import tarfile
import urllib.error
import urllib.request
import zipfile
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from ..errors import UserError
from ..paths import digest


class Archive(NamedTuple):
    url: str
    md5: str | None
    """None where no digest is published; a zip's own CRCs are checked in any case."""
    folder: str
    """Where it unpacks, under the data folder."""


_VOC, _COCO = 'https://thor.robots.ox.ac.uk/pascal/VOC', 'http://images.cocodataset.org'
ARCHIVES = {
    'voc2007': [
        Archive(f'{_VOC}/voc2007/VOCtrainval_06-Nov-2007.tar', 'c52e279531787c972589f7e41ab4ae64', ''),
        Archive(f'{_VOC}/voc2007/VOCtest_06-Nov-2007.tar', 'b6e924de25625d8de591ea690078ad9f', ''),
    ],
    'voc2012': [Archive(f'{_VOC}/voc2012/VOCtrainval_11-May-2012.tar', '6cd6e144f989b92b3379bac3b3de84fd', '')],
    'coco': [
        Archive(f'{_COCO}/annotations/annotations_trainval2017.zip', 'f4bbac642086de4f52a3fdda2de5fa2c', 'coco'),
        Archive(f'{_COCO}/zips/val2017.zip', '442b8da7639aecaf257c1dceb8ba8c80', 'coco'),
        Archive(f'{_COCO}/zips/train2017.zip', 'cced6f7f71b7629ddf16f17bbcfab6b2', 'coco'),
    ],
    'coco-test': [
        Archive(f'{_COCO}/annotations/image_info_test2017.zip', None, 'coco'),
        Archive(f'{_COCO}/zips/test2017.zip', None, 'coco'),
    ],
}
_BLOCK = 1 << 20


def download(name: str, root: Path, mirror: str | None = None) -> None:
    """``mirror`` is a URL under which the archives lie by their file names."""
    for archive in ARCHIVES[name]:
        file = root / archive.url.rpartition('/')[2]
        done = file.with_name(f'.{file.name}.unpacked')
        if done.exists():
            continue
        root.mkdir(parents=True, exist_ok=True)
        ours = not file.exists()  # An archive that the user put there is never removed.
        source = file.with_name(f'{file.name}.part') if ours else file
        if ours:
            _fetch(f'{mirror.rstrip("/")}/{file.name}' if mirror else archive.url, source)
        try:
            if archive.md5 and digest(source, 'md5') != archive.md5:
                raise ValueError('its MD5 is wrong')
            _unpack(source, file.suffix, root / archive.folder)
        except (ValueError, tarfile.TarError, zipfile.BadZipFile) as error:
            if ours:
                source.unlink()
            raise UserError(
                f'{file.name} is damaged ({error}); {"" if ours else "remove it and "}run this again'
            ) from error
        done.touch()
        if ours:
            source.unlink()


def _fetch(url: str, partial: Path) -> None:
    start = partial.stat().st_size if partial.exists() else 0
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, headers={'Range': f'bytes={start}-'}), timeout=60
        ) as reply:
            start = start if reply.status == 206 else 0
            total = reply.length and start + reply.length
            bar = tqdm(desc=partial.stem, initial=start, total=total, unit='B', unit_scale=True, disable=None)
            with partial.open('ab' if start else 'wb') as file, bar:
                while block := reply.read(_BLOCK):
                    bar.update(file.write(block))
            if reply.length:
                raise OSError('the connection closed early')
    except (OSError, http.client.HTTPException) as error:
        if not (isinstance(error, urllib.error.HTTPError) and error.code == 416):  # 416: nothing is left.
            raise UserError(f'cannot download {url} ({error}); run this again to go on, or pass --mirror') from error


def _unpack(path: Path, kind: str, target: Path) -> None:
    if kind == '.zip':
        with zipfile.ZipFile(path) as zipped:
            zipped.extractall(target)
    else:
        with tarfile.open(path) as tarred:
            for member in tarred:
                _unpack_member(tarred, member, target)


def _unpack_member(tarred: tarfile.TarFile, member: tarfile.TarInfo, target: Path) -> None:
    """Only plain files and folders, and only within ``target``. tarfile has such a filter from Python 3.11.4 on."""
    name = Path(member.name)
    if name.anchor or '..' in name.parts or not (member.isfile() or member.isdir()):
        raise ValueError(f'{member.name} is no plain file within the folder')
    path = target / name
    (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
    if content := tarred.extractfile(member):
        with path.open('wb') as file:
            shutil.copyfileobj(content, file)
