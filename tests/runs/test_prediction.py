import copy
import itertools
import json
import pickle
import resource
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from mmengine import load
from PIL import Image

import mmdet_regionlets
from mmdet_regionlets import Predictor, UserError
from mmdet_regionlets.cli import main
from mmdet_regionlets.cli import test_tool as tool_main
from mmdet_regionlets.compat.cpu_amp import has_bfloat16
from mmdet_regionlets.engine.checkpoints import read_checkpoint, write_checkpoint
from mmdet_regionlets.inference.folder import PredictionFolder
from mmdet_regionlets.inference.results_file import ResultsFile

from ..support import REGIONLETS, command
from . import tiny

QUICK = {'test_dataloader.num_workers': 0}


@pytest.fixture(scope='module')
def detect(trained):
    predictor = Predictor(trained[0])
    return lambda image, **kwargs: predictor(image, min_score=0.1, **kwargs)


@pytest.fixture
def image(trained):
    return trained[1] / 'val' / '0000.png'


def test_paths_arrays_and_pil_images_agree(detect, image):
    with Image.open(image) as opened:
        assert detect(image) == detect(str(image)) == detect(cv2.imread(str(image))) == detect(opened) != []


def test_boxes_are_in_the_image_as_a_viewer_shows_it(detect, image):
    with Image.open(image) as opened:
        upright = opened.crop((0, 0, 128, 96))
    (exif := Image.Exif())[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save('turned.png', exif=exif)
    assert detect('turned.png') == detect(upright) != []
    best, doubled = (
        detect(each, regions=True)[0] for each in (upright, upright.resize((256, 192), Image.Resampling.NEAREST))
    )
    assert doubled['box'] == pytest.approx(2 * np.array(best['box']), abs=0.02)
    assert doubled['regions']['points'] == pytest.approx(2 * np.array(best['regions']['points']), abs=0.01)


def test_regions_lie_about_their_box(detect, image):
    for detection in detect(image, regions=True):
        outlines, points, weights = map(np.array, detection['regions'].values())
        assert (outlines.shape, points.shape, weights.shape) == ((16, 4, 2), (16, 16, 2), (16, 16))
        box = np.reshape(detection['box'], (2, 2))
        assert (abs(points.mean((0, 1)) - box.mean(0)) < (box[1] - box[0]) / 2).all()
        assert points.mean(1) == pytest.approx(outlines.mean(1), abs=0.01) and 0 < weights.min() < weights.max() < 1


@pytest.mark.parametrize('kind', ['GaussianRoIExtractor', 'GaussianBankRoIExtractor'])
def test_gaussian_poolings_show_their_window(kind, shapes):
    head = {'model.roi_head.type': 'DecoupledRoIHead', 'model.roi_head.bbox_head.type': 'DecoupledBBoxHead'}
    head['model.roi_head.cls_roi_extractor'] = dict(type=kind, out_channels=64, featmap_strides=[8])
    run = tiny.train(shapes, 1, head)
    (result,) = mmdet_regionlets.predict(run.work_dir, shapes / 'val/0000.png', out='out', regions=True, min_score=0)
    best = result['detections'][0]
    (ellipse,), box = np.array(best['regions']['outlines']), np.reshape(best['box'], (2, 2))
    assert ellipse.mean(0) == pytest.approx(box.mean(0), abs=0.02)
    deltas = [8 * 2**0.5 * scale / 7 * np.sqrt([1 / ratio, ratio]) for scale in (4, 8, 16, 32) for ratio in (0.5, 1, 2)]
    deltas = deltas if 'Bank' in kind else [np.maximum((box[1] - box[0]) / 7, 4)]
    assert any(np.ptp(ellipse, axis=0) / 2 == pytest.approx(delta, abs=0.02) for delta in deltas)


def test_the_command_reports_a_bad_image_and_goes_on(trained, detect, image, capsys):
    for path in ('in/a.png', 'in/sub/a.png', 'in/z.png'):
        Path(path).parent.mkdir(exist_ok=True)
        shutil.copy(image, path)
    Path('in/broken.jpg').write_text('no image')
    assert main(['predict', str(trained[0]), 'in', 'missing.jpg', '--out', 'in', '--min-score', '0.1']) == 1
    results = json.loads(Path('in/predictions.json').read_text())
    assert ['error' in result for result in results] == [False, True, False, False, True]
    assert results[3]['detections'] == detect(image) and 'broken.jpg' in capsys.readouterr().err
    assert sorted(path.name for path in Path('in').glob('*.det.jpg')) == ['a.det.jpg', 'a_2.det.jpg', 'z.det.jpg']
    assert Path('in/a.png').read_bytes() == image.read_bytes()


def test_test_repeats_the_runs_score_and_agrees_with_predict(trained, detect, image):
    metrics = mmdet_regionlets.test(trained[0], out='found.pkl', show_dir='shown', cfg_options=QUICK)
    assert metrics == read_checkpoint(trained[0] / 'best.pth')['meta']['metrics']
    assert load('found.pkl')[0]['pred_instances']['bboxes'][0].tolist() == pytest.approx(
        detect(image)[0]['box'], abs=0.01
    )
    assert len(list(Path('work_dirs/test').glob('*/shown/*'))) == 12


def test_the_test_tool_takes_a_recipes_name_and_tta(trained, capsys):
    run, data = map(str, trained)
    expected = f'mAP50 {100 * read_checkpoint(trained[0] / "best.pth")["meta"]["metrics"]["mAP50"]:.1f}'
    assert tool_main(['regionlets-demo', run, '--data', data]) == 0
    assert expected in capsys.readouterr().out
    assert mmdet_regionlets.test(run, tta=True, cfg_options=QUICK)['mAP50'] > 0.1


def test_a_folder_without_splits_is_tested_whole_unless_trained_on(trained, capsys):
    shutil.copytree(trained[1] / 'val', 'flat')
    mmdet_regionlets.test(trained[0], 'flat', cfg_options=QUICK)
    printed = capsys.readouterr().out
    assert 'flat all, 12 images' in printed and 'left out' not in printed
    run = tiny.train('flat', 1)
    shutil.move('flat', 'moved')
    mmdet_regionlets.test(run.work_dir, 'moved', cfg_options=QUICK)
    held_out = mmdet_regionlets.check('moved')['splits']['val']['images']
    printed = capsys.readouterr().out
    assert held_out in (2, 3) and f'moved val, {held_out} images' in printed and 'trained on are left out' in printed


def test_weights_that_do_not_fit_the_config_are_refused(trained):
    with pytest.raises(UserError, match='does not fit this model'):
        Predictor(trained[0], config='regionlets-small')


MISTAKES = [
    ('train regionlets-smal', "did you mean 'regionlets-small'"),
    ('train regionlets-small', 'pass --data'),
    ('train regionlets-small --data nowhere', 'nowhere is not a folder'),
    ('train regionlets-small --data .', 'no labels'),
    ('train regionlets_r101-dc5_60k_voc0712', 'VOC2007 is not a folder'),
    ('train regionlets_r101-dc5_280k_coco', 'instances_train2017.json'),
    ('train regionlets-demo --data DATA --cfg-options trian_cfg.max_iters=2', "did you mean 'train_cfg'"),
    ('train regionlets-demo --data DATA --cfg-options max_iters', 'KEY=VALUE'),
    ('train regionlets-demo --data DATA --cfg-options model.roi_head.bbox_roi_extractor.gate=x', 'gate must be'),
    ('train regionlets-demo --data DATA --cfg-options model.roi_head.bbox_roi_extractor.region=3', "'region'"),
    ('train regionlets-demo --data DATA --cfg-options model.backbone.type=Resnet', 'Resnet'),
    ('train regionlets-demo --data DATA --launcher pytorch', 'dist_train.sh'),
    ('train regionlets-demo --data DATA --resume nothing.pth', 'do not exist'),
    ('train broken.py', 'SyntaxError'),
    ('test regionlets-small', 'no published weights'),
    ('test RUN --split tset', "no split 'tset'"),
    ('predict broken.py x.jpg', 'is a config, not weights'),
    ('predict broken.pth x.jpg', 'not a whole PyTorch checkpoint'),
    ('predict broken.onnx x.jpg', 'is for ONNX Runtime'),
    ('predict broken.jpg DATA', 'name the weights first'),
    ('predict RUN broken.jpg --out result.jpg', '--out takes a folder'),
    ('predict RUN broken.jpg --cfg-options model.tiles.zoom=0.5', 'works on whole images'),
    ('predict nothing.pth x.jpg', 'not a file'),
    ('predict RUN x.jpg --device gpu', 'gpu'),
    ('predict RUN x.jpg --min-score 30', 'from 0 to 1'),
    ('predict RUN *.png', 'matches no images or videos'),
    ('predict RUN x.jpg --format yolo --out .', 'needs an empty folder'),
    ('publish .', 'no checkpoint'),
]


@pytest.mark.parametrize(('words', 'message'), MISTAKES)
def test_a_mistake_gets_one_line(words, message, trained, capsys):
    for suffix in ('py', 'pth', 'onnx', 'jpg'):
        Path(f'broken.{suffix}').write_text('model = (')
    assert main([{'RUN': str(trained[0]), 'DATA': str(trained[1])}.get(word, word) for word in words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith('error: ') and message in line


def test_a_mistyped_image_leaves_the_folder_free(trained, image, capsys):
    assert main(['predict', str(trained[0]), 'phtoo.jpg', '--out', 'out']) == 1
    assert capsys.readouterr().err == 'error: phtoo.jpg does not exist\n'
    assert main(['predict', str(trained[0]), str(image), '--out', 'out', '--min-score', '1']) == 0
    assert capsys.readouterr().out.startswith('0 objects in 1 image. ')


def test_a_bar_in_a_log_ends_its_line(trained, image, capsys):
    assert main(['predict', str(trained[0]), str(image), 'missing.jpg']) == 1
    log = capsys.readouterr().err
    assert '2/2' in log and log.endswith('\n')


@pytest.mark.parametrize('words', [['--help'], ['zoo', '--json'], ['check', 'DATA'], ['check', 'DATA', '--json']])
def test_light_verbs_do_not_import_pytorch(words, shapes):
    done = command(sys.executable, '-X', 'importtime', REGIONLETS, *(shapes if w == 'DATA' else w for w in words))
    assert 'argparse' in done.stderr and 'torch' not in done.stderr
    if words == ['check', 'DATA', '--json']:
        report = json.loads(done.stdout)
        assert (report['splits']['train']['images'], len(report['classes']), report['problems']) == (6, 4, [])


@pytest.mark.skipif(not has_bfloat16() and not torch.cuda.is_available(), reason='this CPU has no bf16')
def test_mixed_precision_changes_results_by_its_rounding_alone(trained, detect, image):
    exact, rounded = detect(image)[0], Predictor(trained[0], amp=True)(image, min_score=0.1, regions=True)
    near = min(
        rounded,
        key=lambda found: abs(np.subtract(found['box'], exact['box'])).max() + abs(found['label'] - exact['label']),
    )
    assert near['box'] == pytest.approx(exact['box'], abs=1) and near['box'] != exact['box']
    assert near['score'] == pytest.approx(exact['score'], abs=0.03)
    scores = []
    for amp in (False, True):
        mmdet_regionlets.test(trained[0], amp=amp, out=f'{amp}.pkl', cfg_options=QUICK)
        scores.append([float(each['pred_instances']['scores'].max()) for each in load(f'{amp}.pkl')])
    assert scores[1] == pytest.approx(scores[0], abs=0.1) and scores[1] != scores[0]


def test_a_cpu_without_bf16_predicts_in_fp32_and_says_so(trained, image, monkeypatch, capsys):
    monkeypatch.setattr('mmdet_regionlets.compat.cpu_amp.has_bfloat16', lambda: False)
    exact = Predictor(trained[0], device='cpu')(image, min_score=0.1)
    assert Predictor(trained[0], device='cpu', amp=True)(image, min_score=0.1) == exact != []
    assert 'no bf16' in capsys.readouterr().err


def test_u5_threads_get_their_own_detections_and_regions(trained):
    predictor, images = Predictor(trained[0]), sorted((trained[1] / 'val').glob('*.png'))[:6]
    calls = [(image, regions) for image in images for regions in (True, False)]
    expected = [predictor(image, min_score=0.1, regions=regions) for image, regions in calls]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda call: predictor(call[0], min_score=0.1, regions=call[1]), calls * 2))
    assert found == expected * 2 and all(expected)
    assert not any(module._forward_pre_hooks or module._forward_hooks for module in predictor.model.modules())


def test_u5_a_failed_call_leaves_no_hook_and_no_lock(trained, detect, image, monkeypatch):
    predictor = Predictor(trained[0])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(predictor.model, 'test_step', lambda batch: 1 / 0)
        predictor(image, regions=True)
    assert not any(module._forward_pre_hooks for module in predictor.model.modules())
    assert predictor(image, min_score=0.1) == detect(image)


def test_u5_predictors_can_be_built_in_threads_and_copied(trained, detect, image):
    with ThreadPoolExecutor(3) as threads:
        predictors = list(threads.map(Predictor, [trained[0]] * 3))
    for predictor in (*predictors, copy.deepcopy(predictors[0]), pickle.loads(pickle.dumps(predictors[0]))):
        assert predictor(image, min_score=0.1) == detect(image)


def failing_at(call, monkeypatch, fail):
    calls, original = itertools.count(1), Predictor.detect
    monkeypatch.setattr(Predictor, 'detect', lambda *a, **k: fail() if next(calls) == call else original(*a, **k))


def test_u7_ctrl_c_keeps_the_finished_results(trained, detect, image, monkeypatch, capsys):
    expected = detect(image)
    failing_at(3, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    assert main(['predict', str(trained[0]), str(image.parent), '--out', 'out', '--min-score', '0.1']) == 130
    results = json.loads(Path('out/predictions.json').read_text())
    assert len(results) == 2 and results[0]['detections'] == expected
    assert all(Path(result['picture']).is_file() for result in results)
    assert 'predictions.json' in capsys.readouterr().err


def test_u7_the_file_is_whole_after_every_image_as_a_kill_would_find_it(trained, image, monkeypatch):
    seen = []

    def look():
        deadline = time.monotonic() + 30
        while len(seen) < 3 and time.monotonic() < deadline:  # Another thread writes them.
            time.sleep(0.05)
            seen[:] = json.loads(Path('out/predictions.json').read_text() or '[]')
        return [[]]

    failing_at(4, monkeypatch, look)
    results = mmdet_regionlets.predict(trained[0], [image, 'missing.png', image, image], out='out')
    assert seen == results[:3] and json.loads(Path('out/predictions.json').read_text()) == results


def test_u7_a_full_disk_keeps_the_finished_results():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError), ResultsFile(Path('predictions.json'), replace=False) as file:
        file.add(dict(image='a'))
        resource.setrlimit(resource.RLIMIT_FSIZE, (30, limits[1]))
        try:
            file.add(dict(image='b' * 50))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert json.loads(Path('predictions.json').read_text()) == [dict(image='a')]


def test_u7_a_failed_write_stops_the_command_and_keeps_what_came_before(trained, image, monkeypatch, capsys):
    write = Path.write_bytes
    full = lambda path, content: write(Path('/dev/full') if path.name == '0002.det.jpg' else path, content)  # noqa: E731
    monkeypatch.setattr(Path, 'write_bytes', full)
    assert main(['predict', str(trained[0]), str(image.parent), '--out', 'out', '--format', 'coco']) == 1
    assert 'cannot write in out' in capsys.readouterr().err
    assert len(load('out/predictions.json')) == len(load('out/annotations/instances_default.json')['images']) == 2


def test_u7_a_stop_before_the_first_result_leaves_the_folder_free(trained, image, monkeypatch):
    failing_at(1, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    assert [main(['predict', str(trained[0]), str(image), '--out', 'out']) for _ in range(2)] == [130, 0]


@pytest.mark.parametrize('earlier', ['predictions.json', '0000.det.jpg', 'other.DET.JPG', 'clip.det.mp4'])
def test_u7_a_used_folder_is_refused_untouched(trained, image, earlier, capsys):
    Path('out').mkdir()
    Path('out', earlier).write_text('earlier')
    assert main(['predict', str(trained[0]), str(image), '--out', 'out']) == 1
    assert 'another --out' in capsys.readouterr().err
    assert {path.name: path.read_text() for path in Path('out').iterdir()} == {earlier: 'earlier'}


def test_u7_only_one_of_two_writers_gets_a_folder():
    settings = dict(classes=[], format=None, regions=False, replace=False, backlog=1)
    with PredictionFolder(Path('out'), **settings), pytest.raises(UserError, match='earlier predictions'):
        PredictionFolder(Path('out'), **settings)


@pytest.mark.parametrize(
    ('part', 'value'), [('conv1.weight', 'nan'), ('running_var', 'inf'), ('fc_cls.bias', '-inf'), ('fc_reg', 'nan')]
)
def test_u9_weights_that_are_not_finite_are_refused(trained, image, part, value, capsys):
    content = read_checkpoint(trained[0] / 'best.pth')
    name = next(name for name in content['state_dict'] if part in name)
    tensor = content['state_dict'][name]
    tensor[(0,) * tensor.ndim] = float(value)
    write_checkpoint(content, 'bad.pth')
    assert main(['predict', 'bad.pth', str(image)]) == 1
    assert f'not finite ({name})' in capsys.readouterr().err


def test_p1_p3_odd_images_give_the_detections_of_plain_ones(trained, detect, image):
    plain = cv2.imread(str(image))
    plain[0, 0] = 255
    cv2.imwrite('12 bits.png', (plain * (4095 / 255)).round().astype(np.uint16))
    cv2.imwrite('float.tif', plain.astype(np.float32) / 255, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert detect('12 bits.png') == detect('float.tif') == detect(plain / 255) == detect(plain) != []
    strips = [np.zeros(shape, np.uint8) for shape in ((10, 4000), (4000, 10), (1, 70000))]
    shutil.copy(image, long_name := 'x' * 250 + '.png')
    results = mmdet_regionlets.predict(trained[0], [*strips, long_name], out='out', regions=True, min_score=0)
    assert [result['width'] for result in results] == [4000, 10, 70000, 128]
    assert all(Path(result['picture']).is_file() for result in results)


def test_p3_a_folder_of_odd_images_trains_and_is_scored():
    odd = {'a.tif': ((64, 64), 'float32'), 'b.png': ((10, 4000), 'uint16'), 'c.png': ((900, 1), 'uint8')}
    for index, split in enumerate(('train', 'val')):
        Path('odd', split).mkdir(parents=True)
        for name, (shape, dtype) in odd.items():
            cv2.imwrite(f'odd/{split}/{name}', np.full(shape, index, dtype))
            Path('odd', split, name).with_suffix('.txt').write_text('0 0.5 0.5 0.5 1')
    Path('odd/classes.txt').write_text('thing')
    run = tiny.train('odd', 3, {'train_dataloader.batch_size': 1}, validate=True)
    samples = json.loads((run.work_dir / 'samples/predictions.json').read_text())
    assert [(each['width'], each['height']) for each in samples] == [(64, 64), (4000, 10), (1, 900)]


def test_the_threshold_stored_with_the_weights_is_the_default(trained, detect, image):
    scores = [each['score'] for each in detect(image)]
    content = read_checkpoint(trained[0] / 'best.pth')
    content['meta']['min_score'] = (scores[0] + scores[1]) / 2
    write_checkpoint(content, 'strict.pth')
    assert Predictor('strict.pth')(image) == detect(image)[:1] and Predictor('strict.pth').min_score != 0.3
    assert main(['predict', 'strict.pth', str(image), '--out', 'out']) == 0
    assert load('out/predictions.json')[0]['detections'] == detect(image)[:1]
    assert len(Predictor('strict.pth')(image, min_score=0)) >= len(scores)
    session = onnxruntime.InferenceSession(mmdet_regionlets.export('strict.pth'))
    assert session.run(['scores'], {'rgb': cv2.imread(str(image))[..., ::-1]})[0] == pytest.approx(scores[:1], abs=1e-4)
    del content['meta']['min_score']
    write_checkpoint(content, 'older.pth')
    assert Predictor('older.pth')(image) == [each for each in detect(image) if each['score'] >= 0.3]
    content['meta']['min_score'] = 'high'
    write_checkpoint(content, 'odd.pth')
    with pytest.raises(UserError, match='no number from 0 to 1'):
        Predictor('odd.pth')
