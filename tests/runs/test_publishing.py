"""Publishing a run, and using weights from a zoo or from a stranger."""

import hashlib
import os
import shutil
from functools import partial
from pathlib import Path

import cv2
import pytest
import torch
import yaml
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmengine.config import Config

import mmdet_regionlets
from mmdet_regionlets import Predictor, UserError
from mmdet_regionlets.cli import main
from mmdet_regionlets.engine.checkpoints import read_checkpoint

from ..servers import serving


@pytest.fixture(scope='module')
def published(trained, tmp_path_factory):
    zoo = tmp_path_factory.mktemp('zoo')
    return zoo, mmdet_regionlets.publish(trained[0], zoo, name='shapes')


@pytest.fixture(scope='module')
def expected(trained):
    image = trained[1] / 'val' / '0001.png'
    detections = Predictor(trained[0])(image, min_score=0.05)
    assert detections
    return image, detections


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))


def test_the_entry_describes_that_very_file(published, trained):
    zoo, entry = published
    digest = hashlib.sha256((zoo / entry['Weights']).read_bytes()).hexdigest()
    assert (entry['SHA256'], entry['Weights']) == (digest, f'shapes-{digest[:16]}.pth')
    assert torch.load(zoo / entry['Weights'], weights_only=True).keys() == {'meta', 'state_dict'}
    assert entry['Classes'] == ['arrow', 'cross', 'ring', 'star']
    metrics = read_checkpoint(trained[0] / 'best.pth')['meta']['metrics']
    assert mmdet_regionlets.list_zoo(zoo)[-1]['measured'] == {'shapes val, 12 images': metrics}
    assert yaml.safe_load((zoo / 'model-index.yml').read_text())['Models'] == [entry]
    (result,) = entry['Results']
    assert result['Dataset'] == 'measured shapes val, 12 images'
    assert result['Metrics']['mAP50'] == pytest.approx(100 * metrics['mAP50'], abs=0.05)


def test_r6_no_published_file_holds_a_local_path(published, trained):
    for path in published[0].iterdir():
        assert os.fsencode(trained[0].parent) not in path.read_bytes() and b'/tmp' not in path.read_bytes()[:20000]


def test_predict_and_test_by_name_from_a_folder_and_a_url(published, expected, trained, monkeypatch):
    (zoo, entry), (image, detections) = published, expected
    assert Predictor('shapes', zoo=zoo)(image, min_score=0.05) == detections
    with serving(zoo) as url:
        monkeypatch.setenv('REGIONLETS_ZOO', url)
        assert mmdet_regionlets.predict('shapes', image, min_score=0.05)[0]['detections'] == detections
        assert mmdet_regionlets.test('shapes', trained[1]) == entry['Measured'][0]['Metrics']


def test_r6_a_changed_byte_is_refused(published):
    shutil.copytree(published[0], 'zoo')
    content = bytearray((path := Path('zoo', published[1]['Weights'])).read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with serving('zoo') as url:
        for weights, zoo in (('shapes', 'zoo'), ('shapes', url), (path, None)):
            with pytest.raises(UserError, match='SHA-256'):
                Predictor(weights, zoo=zoo)
    assert not list(Path('cache').rglob('*.pth'))


def test_a_name_keeps_its_weights(published, trained):
    shutil.copytree(published[0], 'own-zoo')
    assert main(['publish', str(trained[0]), '--name', 'shapes']) == 0
    assert [entry['name'] for entry in mmdet_regionlets.list_zoo() if 'own-zoo' in entry['config']] == ['shapes']
    shutil.copytree(trained[0], 'other', ignore=shutil.ignore_patterns('best.pth', 'iter_160.pth'))
    with pytest.raises(UserError, match='already has other weights'):
        mmdet_regionlets.publish('other', name='shapes')


@pytest.mark.parametrize(
    ('index', 'message'),
    [
        ('Models: [{Name: a, Config: a.py, Weights: ../a.pth, SHA256: x}]', 'points outside'),
        ('Models: [{Name: a, Config: a.py, Weights: a.pth}]', 'incomplete'),
        ('<html>', 'not a zoo index'),
        ('Format: 2', 'later release'),
        ('Models: [a]', 'Models must be a list of entries'),
        ('Models: {a: b}', 'Models must be a list of entries'),
        ('Import: 3', 'Import must be a list of file names'),
        ('Models: [{Name: a, Config: [a.py]}]', 'entry a .* needs Config'),
        ('Models: [{Name: a, Config: a.py, Measured: 92.0}]', 'entry a .* Measured must be a list'),
        ('Models: [{Name: a, Config: a.py, Measured: [{Protocol: p}]}]', 'entry a .* needs Metrics'),
        ('Models: [{Name: a, Config: a.py, Measured: [{Protocol: p, Metrics: {on: 2024-01-01}}]}]', 'needs Metrics'),
        ('Models: [{Name: a, Config: a.py, Table Rows: [{Method: m}]}]', 'entry a .* needs Id'),
        ('Models: [{Name: 2024-13-45}]', 'not a zoo index'),
    ],
)
def test_u9_a_bad_index_is_refused(index, message):
    Path('model-index.yml').write_text(index)
    for use in (
        mmdet_regionlets.list_zoo,
        lambda zoo: Predictor('a', zoo=zoo),
        partial(mmdet_regionlets.publish, 'run'),
    ):
        with pytest.raises(UserError, match=message):
            use('.')


def test_mmdetection_loads_the_published_file(published, expected):
    (zoo, entry), (image, detections) = published, expected
    model = init_detector(str(zoo / entry['Config']), str(zoo / entry['Weights']), palette='random', device='cpu')
    best = inference_detector(model, cv2.imread(str(image))).pred_instances[0]
    assert best.bboxes[0].tolist() == pytest.approx(detections[0]['box'], abs=0.02)
    assert model.dataset_meta['classes'][best.labels[0]] == detections[0]['name']
    found = DetInferencer(weights=str(zoo / entry['Weights']), device='cpu', show_progress=False)(str(image))
    assert found['predictions'][0]['bboxes'][0] == pytest.approx(detections[0]['box'], abs=0.02)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ('ran',)


def with_setting(key, value):
    def change(content):
        cfg = Config.fromstring(content['meta']['cfg'], '.py')
        cfg.merge_from_dict({key: value})
        content['meta']['cfg'] = cfg.pretty_text

    return change


ATTEMPTS = {
    'pickle': lambda content: content.update(extra=MakesAFolder()),
    'statement': lambda content: content['meta'].update(cfg="import os\nos.mkdir('ran')\n" + content['meta']['cfg']),
    'call': lambda content: content['meta'].update(cfg="x = __import__('os').mkdir('ran')\n" + content['meta']['cfg']),
    'type': with_setting('model.neck', dict(_delete_=True, type='os.mkdir', path='ran')),
    'nms': with_setting('model.test_cfg.rpn.nms.type', "__import__('os').mkdir('ran')"),
    'other-file': with_setting('model.teacher_config', 'teacher.py'),
    'pickled-data': with_setting('test_dataloader.dataset.proposal_file', 'proposals.pkl'),
}


@pytest.mark.parametrize('attempt', ATTEMPTS)
def test_r6_weights_that_would_run_code_are_refused(attempt, trained, expected, capsys):
    content = read_checkpoint(trained[0] / 'best.pth')
    ATTEMPTS[attempt](content)
    torch.save(content, 'weights.pth')
    assert main(['predict', 'weights.pth', str(expected[0])]) == main(['test', 'weights.pth']) == 1
    errors = capsys.readouterr().err.splitlines()
    assert len(errors) == 2 and all('refused' in line or 'is not used' in line for line in errors)
    assert not Path('ran').exists()


def test_r6_imports_named_in_the_weights_are_not_made(trained, expected, monkeypatch):
    Path('planted.py').write_text("import os; os.mkdir('ran')")
    monkeypatch.syspath_prepend('.')
    content = read_checkpoint(trained[0] / 'best.pth')
    with_setting('custom_imports.imports', ['planted'])(content)
    torch.save(content, 'weights.pth')
    assert Predictor('weights.pth')(expected[0], min_score=0.05) == expected[1] and not Path('ran').exists()
