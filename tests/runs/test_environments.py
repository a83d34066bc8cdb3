"""Other Pythons, other installers, and machines on which little can be written."""

import getpass
import os
import pkgutil
import shutil
import stat
import sys
import tempfile
import warnings
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download
from mmengine.model import revert_sync_batchnorm
from torch import nn

from mmdet_regionlets import paths
from mmdet_regionlets.cli.process import prepare_process
from mmdet_regionlets.zoo import hub_cache

from ..servers import Quiet, serving
from ..support import CHECKOUT, REGIONLETS, command, options
from . import tiny

posix = pytest.mark.skipif(not hasattr(os, 'geteuid'), reason='needs POSIX permissions')
COMMIT = 'c' * 40

UNGUARDED = """
import multiprocessing, pkgutil, sys
vars(pkgutil).pop('find_loader', None)
multiprocessing.set_start_method('forkserver')
print('the script begins', flush=True)

import mmdet_regionlets
mmdet_regionlets.train('regionlets-demo', sys.argv[1], cfg_options={options})
print('afterwards:', multiprocessing.get_start_method())
"""


def test_e1_mmengine_finds_mmcvs_operators_without_find_loader(monkeypatch):
    monkeypatch.delattr(pkgutil, 'find_loader', raising=False)
    assert not isinstance(revert_sync_batchnorm(nn.SyncBatchNorm(2)), nn.SyncBatchNorm)


@posix
def test_e1_a_script_without_a_main_guard_trains_once_with_workers(shapes):
    """On any Python, the script first makes the two changes of 3.14 that matter."""
    settings = tiny.settings(2) | {'train_dataloader.num_workers': 1, 'val_dataloader.num_workers': 1}
    Path('script.py').write_text(UNGUARDED.format(options=settings))
    done = command(sys.executable, 'script.py', shapes)
    assert done.stdout.count('the script begins') == 1 and 'afterwards: forkserver' in done.stdout
    assert 'start method' not in done.stderr
    assert Path('work_dirs/regionlets-demo/iter_2.pth').exists()


@posix
def test_e1_a_run_whose_loaders_start_by_forkserver_ends(shapes):
    settings = {**tiny.settings(1), **tiny.UNVALIDATED, 'train_dataloader.num_workers': 1}
    settings['env_cfg.mp_cfg.mp_start_method'] = 'forkserver'
    command(REGIONLETS, 'train', 'regionlets-demo', '--data', shapes, '--work-dir', 'run', *options(settings))
    assert Path('run/iter_1.pth').exists()


def obeying_permissions():
    """Words to put before a command. Root may write anywhere, unless it gives that right up."""
    if os.geteuid():
        return []
    if not shutil.which('setpriv'):
        pytest.skip('root needs setpriv to be bound by permissions')
    return ['setpriv', '--bounding-set=-dac_override', '--inh-caps=-dac_override']


@posix
def test_e3_a_read_only_install_and_home_train_and_predict(shapes, tmp_path):
    install, home, temporary = (tmp_path / name for name in ('install', 'home', 'temporary'))
    for part in ('mmdet_regionlets', 'configs', 'weights'):
        shutil.copytree(CHECKOUT / part, install / part, ignore=shutil.ignore_patterns('__pycache__'))
    for part in ('_regionlets_boot.py', 'model-index.yml'):
        shutil.copy(CHECKOUT / part, install)
    home.mkdir()
    temporary.mkdir()
    variables = dict(PATH=os.environ['PATH'], HOME=str(home), TMPDIR=str(temporary), PYTHONPATH=str(install))
    variables['OMP_NUM_THREADS'] = '1'

    def run(*words, **more):
        return command(*obeying_permissions(), *words, env=variables, **more)

    command('chmod', '-R', 'a-w', install, home)
    try:
        assert run('mkdir', home / '.cache', check=False).returncode
        settings = options({**tiny.settings(1), **tiny.UNVALIDATED, 'fuse_layers': False})
        trained = run(REGIONLETS, 'train', 'regionlets-demo', '--data', shapes, '--work-dir', 'run', *settings)
        predicted = run(REGIONLETS, 'predict', 'run', shapes / 'val/0000.png', '--min-score', '0')
        assert 'regionlets-demo' in run(REGIONLETS, 'zoo').stdout
    finally:
        command('chmod', '-R', 'u+w', install, home)
    assert 'score' in Path('work_dirs/predict/predictions.json').read_text()
    assert 'matplotlib' not in (trained.stderr + predicted.stderr).lower()
    assert list(temporary.glob(f'mmdet-regionlets-{os.geteuid()}/numba/*/*.nbc'))


@pytest.fixture
def no_user_cache(tmp_path, monkeypatch):
    """Gives the temporary folder. The user's cache lies under a file, where not even root can make it."""
    Path('file').touch()
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'file/cache'))
    (shared := tmp_path / 'shared').mkdir()
    monkeypatch.setattr(tempfile, 'tempdir', str(shared))
    return shared


def test_e3_the_users_cache_comes_first(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'not/yet'))
    assert paths.cache_folder('maps') == tmp_path / 'not/yet/mmdet-regionlets/maps'
    assert (tmp_path / 'not/yet/mmdet-regionlets/maps').is_dir()


@posix
def test_e3_the_second_choice_is_private_and_found_again(no_user_cache):
    folder = paths.cache_folder('maps')
    assert folder == paths.cache_folder('maps') == no_user_cache / f'mmdet-regionlets-{os.geteuid()}/maps'
    assert folder.is_dir() and stat.S_IMODE(folder.parent.stat().st_mode) == 0o700


@posix
@pytest.mark.parametrize('squatter', ['an open folder', 'a link', 'a file', 'another user'])
def test_e3_a_name_that_is_taken_in_the_temporary_folder_is_left_alone(no_user_cache, squatter, monkeypatch):
    user = os.geteuid() + (squatter == 'another user')
    monkeypatch.setattr(os, 'geteuid', lambda: user)
    taken = no_user_cache / f'mmdet-regionlets-{user}'
    if squatter == 'a link':
        taken.symlink_to(tempfile.mkdtemp())
    elif squatter == 'a file':
        taken.touch(0o600)
    else:
        taken.mkdir()
        taken.chmod(0o777 if squatter == 'an open folder' else 0o700)
    folder = paths.cache_folder('maps')
    assert folder == paths.cache_folder('maps') and folder.is_dir() and not (taken / 'maps').exists()
    assert folder.parents[1] == no_user_cache and stat.S_IMODE(folder.parent.stat().st_mode) == 0o700


@posix
def test_e3_a_user_with_only_a_number_gets_a_name(monkeypatch):
    monkeypatch.setattr(os, 'environ', {'MPLCONFIGDIR': 'chosen'})
    monkeypatch.setattr(os, 'getuid', lambda: 1234567)
    with warnings.catch_warnings():
        prepare_process()
    assert getpass.getuser() == 'uid_1234567' and os.environ['MPLCONFIGDIR'] == 'chosen'


class Hub(Quiet):
    def do_HEAD(self):
        self.send_response(200)
        for name, value in {'X-Repo-Commit': COMMIT, 'ETag': '"e"', 'Content-Length': 7}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b'weights')


def test_e3_a_read_only_hub_cache_is_read_and_what_it_lacks_goes_elsewhere(no_user_cache, tmp_path, monkeypatch):
    def fetch(repository, url):
        return Path(hub_cache.with_hub_cache(lambda: hf_hub_download(repository, 'w', revision=COMMIT, endpoint=url)))

    monkeypatch.setattr(constants, 'HF_HUB_CACHE', cache := str(tmp_path / 'hub'))
    monkeypatch.setattr(constants, 'HF_XET_CACHE', str(tmp_path / 'xet'))
    with serving(tmp_path, Hub) as url:
        held = fetch('owner/held', url)
        Path(cache, 'models--owner--new').touch()  # Root cannot write here either.
        with pytest.raises(OSError):
            fetch('owner/new', url)
        monkeypatch.setattr(hub_cache, 'can_write', lambda folder: str(folder) != cache)
        new = fetch('owner/new', url)
    assert held.is_relative_to(cache) and new.is_relative_to(no_user_cache) and new.read_bytes() == b'weights'
    monkeypatch.setattr(constants, 'HF_HUB_OFFLINE', True)
    assert [fetch('owner/held', url), fetch('owner/new', url)] == [held, new]
    assert cache == constants.HF_HUB_CACHE


def test_e6_opencv_without_libgl_is_one_line_with_the_repair(tmp_path):
    cause = 'libGL.so.1: cannot open shared object file: No such file or directory'
    Path('cv2.py').write_text(f'raise ImportError({cause!r}, name="cv2")')
    path = os.pathsep.join([str(tmp_path), str(CHECKOUT)])
    done = command(REGIONLETS, 'predict', 'run', 'image.png', env=os.environ | {'PYTHONPATH': path}, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and 'libGL.so.1' in line and line.endswith('--no-deps opencv-contrib-python-headless')
