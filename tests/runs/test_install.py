"""The package as users get it: outside the checkout, with its configs, hook and command."""

import json
import os
import shutil
import site
import sys
import venv
from importlib.metadata import distributions
from pathlib import Path

import pytest

from ..support import CHECKOUT, command, options
from . import tiny

CHILD = """
_base_ = 'mmdet_regionlets::recipes/regionlets-demo.py'
model = dict(roi_head=dict(bbox_roi_extractor=dict(regions=3)))
"""


@pytest.mark.parametrize('source', ['wheel', 'git'])
def test_an_installed_copy_trains_and_predicts(source, shapes, tmp_path):
    litter = shutil.ignore_patterns('.*', 'work_dirs', 'data', 'build', '*.egg-info', '__pycache__')
    shutil.copytree(CHECKOUT, 'source', ignore=litter)
    if source == 'wheel':  # By way of the source archive.
        command(sys.executable, '-m', 'build', '--no-isolation', '--outdir', 'dist', 'source')
        (target,) = Path('dist').glob('*.whl')
    else:
        for words in ('init', 'add .', '-c user.name=test -c user.email=test@example.invalid commit -m test'):
            command('git', *words.split(), cwd='source')
        target = f'git+file://{tmp_path}/source'
    venv.create('env', symlinks=True)
    (packages,) = Path('env').glob('lib/*/site-packages')
    # The dependencies are borrowed. Their folder's .pth files, and so the checkout, stay out of sight.
    (packages / 'borrowed.pth').write_text('\n'.join(site.getsitepackages()))
    flags = '--no-deps', '--no-build-isolation', '--no-index', '--ignore-installed'
    command('env/bin/python', '-m', 'pip', 'install', *flags, target)
    shutil.rmtree('source')

    variables = {key: value for key, value in os.environ.items() if key != 'PYTHONPATH'}
    listed = json.loads(command('env/bin/regionlets', 'zoo', '--json', env=variables).stdout)
    assert all(Path(e['config']).is_file() and Path(e['config']).is_relative_to(packages.resolve()) for e in listed)
    assert not (packages / 'configs').exists() and not (packages / 'tests').exists()
    Path('child.py').write_text(CHILD)
    settings = options({**tiny.settings(1), **tiny.UNVALIDATED})
    command('env/bin/regionlets', 'train', 'child.py', '--data', shapes, *settings, env=variables)
    predict = 'predict', 'work_dirs/child', shapes / 'val/0000.png', '--regions', '--min-score', '0'
    command('env/bin/regionlets', *predict, env=variables)
    (result,) = json.loads(Path('work_dirs/predict/predictions.json').read_text())
    assert len(result['detections'][0]['regions']['outlines']) == 9


@pytest.mark.skipif(sys.platform != 'linux', reason='only Linux wheels of OpenCV need libGL')
def test_opencv_needs_no_libgl():
    if not {'opencv-python', 'mmcv-lite'} <= {each.name for each in distributions()}:
        pytest.skip("this environment's OpenCV did not come with mmcv-lite")
    loaded = command(sys.executable, '-c', 'import cv2; print(open("/proc/self/maps").read())').stdout
    assert 'cv2' in loaded and 'libGL' not in loaded
