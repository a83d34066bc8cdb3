"""The code of docs/extending.md, and a config's own modules."""

import glob
import json
import os
import re
import runpy
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from mmdet_regionlets import UserError
from mmdet_regionlets.cli import main
from mmdet_regionlets.engine.data_on_disk import Data
from mmdet_regionlets.engine.plan import Machine, plan_settings
from mmdet_regionlets.engine.settings import load_config, make_request

from ..support import CHECKOUT, build, options, zoo_config
from . import tiny

PAGE = (CHECKOUT / 'docs/extending.md').read_text(encoding='utf-8')
SHORT = {**tiny.settings(2), 'recipe.image_size': 96, 'model.backbone.init_cfg': None}
SHORT |= {'model.test_cfg.rpn.max_per_img': 20, 'model.test_cfg.rcnn.max_per_img': 5}
SHORT |= {'model.train_cfg.rcnn.sampler.num': 8, 'default_hooks.logger.interval': 1}
DEMO = "_base_ = 'mmdet_regionlets::recipes/regionlets-demo.py'\n"


def write_the_pages_files():
    for code in re.findall(r'```python\n(.*?)```', PAGE, re.DOTALL):
        with open(code.split()[1].rstrip(','), 'a') as file:
            file.write(code)


def _carry_out(words, folder):
    os.chdir(folder)
    with open('printed.txt', 'w') as file, redirect_stdout(file):
        status = main(words[1:]) if words[0] == 'regionlets' else not runpy.run_path(words[1])
    sys.exit(status)


def run(line):
    """What a command prints, in a process that has imported none of the user's modules."""
    words = [found for word in shlex.split(line) for found in glob.glob(word) or [word]]
    words += options(SHORT) if words[1] == 'train' else []
    (process := tiny.PROCESSES.Process(target=_carry_out, args=([*map(str, words)], os.getcwd()))).start()
    process.join()
    assert process.exitcode == 0, line
    return Path('printed.txt').read_text()


def test_the_page_leads_from_a_file_to_another_machine(shapes, monkeypatch):
    reader = pytest.importorskip('tensorboard.backend.event_processing.event_accumulator')
    write_the_pages_files()
    shutil.copytree(shapes, 'pets')
    *here, elsewhere = ''.join(re.findall(r'```sh\n(.*?)```', PAGE, re.DOTALL)).splitlines()
    printed = {line.split()[1]: run(line + ' --min-score 0' * (' export ' in line)) for line in here}
    assert 'SurroundExtractor' in printed['compare'] and 'RegionletRoIExtractor' in printed['compare']
    assert tiny.weights('work_dirs/surround-small/best.pth')['roi_head.bbox_roi_extractor.gate'].any()
    (events,) = Path('work_dirs/surround-small').rglob('events.out.tfevents.*')
    assert {'loss', 'lr', 'mAP50'} <= set(reader.EventAccumulator(str(events)).Reload().Tags()['scalars'])

    Path('elsewhere').mkdir()
    for name in ('my_zoo', 'pets.onnx', 'detect.py'):
        shutil.move(name, 'elsewhere')
    shutil.rmtree('work_dirs')
    Path('surround.py').unlink()
    monkeypatch.chdir('elsewhere')
    Image.open(shapes / 'val/0000.png').convert('RGB').save('photo.jpg')
    advised = printed['publish'].split('Next: ')[1].replace('IMAGE_OR_FOLDER', 'photo.jpg')
    assert shlex.split(advised) == [found for word in elsewhere.split() for found in glob.glob(word) or [word]]
    run(elsewhere)
    detections = json.loads(run('python detect.py').splitlines()[-1].replace("'", '"'))
    session = onnxruntime.InferenceSession('pets.onnx')
    scores = session.run(['scores'], {'rgb': np.asarray(Image.open('photo.jpg'))})[0]
    assert len(detections) == 5
    assert scores == pytest.approx([each['score'] for each in detections], abs=1e-3)


def test_the_neck_follows_the_pages_timm_backbone(shapes):
    def planned(cfg, **settings):
        return plan_settings(make_request(cfg, settings, shapes), Data(), Machine()).cfg.model

    write_the_pages_files()
    model = planned(cfg := load_config('convnext.py'))
    assert model.neck.in_channels == [80, 160, 320]
    maps = build(**model).extract_feat(torch.rand(1, 3, 64, 128))
    assert [128 // level.shape[3] for level in maps] == model.rpn_head.anchor_generator.strides
    with pytest.raises(UserError, match=r'strides \[4, 8, 16\]'):
        planned(cfg, **{'model.backbone.out_indices': (0, 1, 2)})
    trunk = {'model.backbone.coarse.name': 'test_vit', 'model.backbone.coarse.out_indices': (0, 1)}
    model = planned(zoo_config('regionlets-dino-small'), **trunk)
    assert (model.neck.coarse_channels, model.roi_head.probe_channels) == ([64, 64], 64)


@pytest.fixture
def own_path(monkeypatch):
    monkeypatch.setattr(sys, 'path', list(sys.path))
    yield
    for name in ('first_module', 'second_module'):
        sys.modules.pop(name, None)


def test_imports_add_to_those_of_the_bases(own_path):
    for folder, name, base in (('a', 'first', DEMO), ('b', 'second', "_base_ = '../a/config.py'\n")):
        Path(folder).mkdir()
        Path(folder, f'{name}_module.py').write_text(f'FOLDER = {folder!r}')
        Path(folder, 'config.py').write_text(f"{base}custom_imports = dict(imports=['{name}_module'])")
    assert load_config('b/config.py').custom_imports.imports == ['mmdet_regionlets', 'first_module', 'second_module']
    assert (sys.modules['first_module'].FOLDER, sys.modules['second_module'].FOLDER) == ('a', 'b')
    shutil.copytree('a', 'copy')
    load_config('copy/config.py')
    Path('copy/first_module.py').write_text('FOLDER = None')
    with pytest.raises(UserError, match='differs from'):
        load_config('copy/config.py')


@pytest.mark.parametrize(
    ('code', 'cause'),
    [
        ('\nimport a_missing_library', r"No module named 'a_missing_library' .*first_module.py, line 2"),
        ('from os import nothing', "cannot import name 'nothing'"),
        ('def', 'SyntaxError'),
        (None, 'first_module, which is neither beside the config'),
    ],
)
def test_e7_an_import_error_names_its_cause(code, cause, own_path):
    if code:
        Path('first_module.py').write_text(code)
    Path('child.py').write_text(DEMO + "custom_imports = dict(imports=['first_module'])")
    with pytest.raises(UserError, match=cause) as caught:
        load_config('child.py')
    assert ('PYTHONPATH' in str(caught.value)) == (code is None)
