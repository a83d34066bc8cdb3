"""What a `Predictor` takes: bytes, tensors, patterns, batches and generators."""

import io
import itertools
import os
import shutil
import threading
import weakref
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor, to_tensor

from mmdet_regionlets import Predictor, UserError
from mmdet_regionlets.inference import folder, streaming
from mmdet_regionlets.inference.overlap import mapped_ahead, read_ahead
from mmdet_regionlets.inference.pixels import to_pixels
from mmdet_regionlets.inference.sources import expand


@pytest.fixture(scope='module')
def predictor(trained):
    predictor = Predictor(trained[0], device='cpu')
    predictor.min_score = 0.1
    return predictor


@pytest.fixture(scope='module')
def paths(trained):
    return sorted((trained[1] / 'val').glob('*.png'))[:6]


def test_bytes_files_and_tensors_give_the_detections_of_the_path(predictor, paths):
    content, picture = paths[0].read_bytes(), Image.fromarray(cv2.imread(str(paths[0]))[..., ::-1])
    forms = [content, bytearray(content), memoryview(content), io.BytesIO(content), pil_to_tensor(picture)]
    forms += [to_tensor(picture), to_tensor(picture).half(), to_tensor(picture).requires_grad_()]
    assert [predictor(form) for form in forms] == [predictor(paths[0])] * len(forms) and predictor(paths[0])


@pytest.mark.parametrize('mode', ['L', 'RGB', 'RGBA'])
def test_a_tensor_has_the_pixels_of_the_picture_that_torchvision_made_it_from(mode):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (7, 9, 4), np.uint8)).convert(mode)
    assert np.array_equal(to_pixels(to_tensor(picture)), to_pixels(picture))


@pytest.mark.parametrize(
    ('image', 'message'),
    [
        (torch.zeros(20, 30, 3), 'channels last'),
        (torch.zeros(3, 20, 3), 'channels last'),
        (torch.zeros(5, 20, 30), 'has the shape'),
        (torch.zeros(300, dtype=torch.uint8), 'has the shape'),
        (torch.full((3, 20, 30), 200.0), 'from 0 to 1'),
        (torch.full((3, 20, 30), -0.4), 'normalisation'),
        (torch.full((3, 20, 30), torch.nan), 'from 0 to 1'),
        (torch.ones(3, 20, 30, dtype=torch.int64), 'uint8'),
        (np.zeros((3, 20, 30)), r'\(H, W, 1 to 4\)'),
        (b'no image', '8 bytes: it is not an image'),
        (None, 'not NoneType'),
        ([np.zeros((9, 9)), 'missing.png'], 'image 1: missing.png'),
    ],
)
def test_what_could_be_read_in_two_ways_or_in_none_is_refused(predictor, image, message):
    with pytest.raises(UserError, match=message):
        predictor(image)


def test_a_batch_of_mixed_sizes_gives_exactly_the_single_results(predictor, paths):
    images = [cv2.imread(str(path))[: 128 - 17 * index] for index, path in enumerate(paths)]
    assert predictor(images) == [predictor(image) for image in images]
    assert predictor(tuple(paths[:2]), regions=True) == [predictor(path, regions=True) for path in paths[:2]]
    stacked = torch.stack([pil_to_tensor(Image.fromarray(cv2.imread(str(path))[..., ::-1])) for path in paths[:3]])
    assert predictor(stacked) == predictor(paths[:3]) and predictor([]) == []


def test_only_images_of_one_size_share_a_pass_as_on_a_gpu(predictor, paths, monkeypatch):
    images = [*paths, cv2.imread(str(paths[0]))[:70], paths[1], paths[2]]
    singles, passes, step = predictor(images), [], predictor.model.test_step
    monkeypatch.setattr(predictor, 'batch_size', 4)
    monkeypatch.setattr(predictor.model, 'test_step', lambda data: passes.append(len(data['inputs'])) or step(data))
    for batched, single in zip(predictor(images), singles, strict=True):
        rows = [np.array([[each['label'], each['score'], *each['box']] for each in own]) for own in (batched, single)]
        assert rows[0] == pytest.approx(rows[1], abs=0.011)
    assert passes == [4, 1, 1, 1, 1, 1]


def test_a_generator_may_reuse_its_buffer_and_runs_in_the_callers_thread(predictor, paths):
    def camera():
        buffer = np.empty((128, 128, 3), np.uint8)
        for path in paths:
            assert threading.current_thread() is threading.main_thread()
            buffer[:] = cv2.imread(str(path))
            yield buffer
        raise ConnectionError

    found = predictor(camera())
    assert list(itertools.islice(found, len(paths))) == predictor(paths)
    with pytest.raises(ConnectionError):
        next(found)


def test_an_endless_stream_holds_a_few_images_and_leaves_no_thread(predictor, paths, monkeypatch):
    decoded, before = [], set(threading.enumerate())
    monkeypatch.setattr(
        streaming, 'to_pixels', lambda image: decoded.append(weakref.ref(pixels := to_pixels(image))) or pixels
    )
    results = predictor.stream(itertools.cycle(paths), out='out', format='coco')
    for count, result in enumerate(itertools.islice(results, 30), 1):
        assert Path(result['picture']).is_file()
        assert len(decoded) <= count + 4 and sum(each() is not None for each in decoded) <= 6
    results.close()
    assert set(threading.enumerate()) <= before


def test_decoding_and_drawing_go_on_while_the_network_runs(predictor, paths, monkeypatch):
    """The second pass ends only once the third image is being decoded and the first is being drawn."""
    meeting, step, draw = threading.Barrier(3, timeout=30), predictor.model.test_step, folder.draw_detections

    def meeting_at(number, function):
        calls = itertools.count(1)
        return lambda *args: (next(calls) == number and meeting.wait(), function(*args))[1]

    monkeypatch.setattr(predictor.model, 'test_step', meeting_at(2, step))
    monkeypatch.setattr(folder, 'draw_detections', meeting_at(1, draw))
    monkeypatch.setattr(
        streaming, 'to_pixels', lambda image: (image == paths[2] and meeting.wait(), to_pixels(image))[1]
    )
    assert [result['image'] for result in predictor.stream(paths, out='out')] == list(map(str, paths))


@given(st.lists(st.integers()), st.integers(1, 5))
def test_work_done_ahead_keeps_its_order(numbers, ahead):
    assert list(mapped_ahead(str, numbers, ahead)) == list(map(str, numbers))
    assert list(read_ahead((number for number in numbers), ahead)) == numbers


def test_patterns_and_folders_give_their_images_and_videos_once():
    for name in ('b.jpg', 'a.JPG', 'a.det.jpg', 'a.txt', 'x[1].jpg', 'x1.jpg', 'sub/c.png', 'sub/d.mp4', 'd.det.mp4'):
        Path('trip [2]', name).parent.mkdir(exist_ok=True)
        Path('trip [2]', name).touch()

    def names(pattern):
        return [os.path.relpath(path, 'trip [2]') for path in expand(pattern)]

    assert names('trip [2]/*.jpg') == names(Path('trip [2]/*.jpg').absolute()) == ['b.jpg', 'x1.jpg', 'x[1].jpg']
    assert names('trip [2]/**') == names('trip [2]') == names('tri*')
    assert names('trip [2]') == ['a.JPG', 'b.jpg', 'sub/c.png', 'sub/d.mp4', 'x1.jpg', 'x[1].jpg']
    assert names('trip [2]/x[1].jpg') == ['x[1].jpg'] and names('**/?.png') == ['sub/c.png']
    assert expand('gone[1].jpg') == ['gone[1].jpg']
    with pytest.raises(UserError, match='matches no images'):
        expand('trip [2]/*.txt')


def test_a_lazy_walk_is_not_fed_the_pictures_that_it_leads_to(predictor, paths):
    Path('in/later').mkdir(parents=True)
    for index, path in enumerate(paths):
        shutil.copy(path, f'in/{index}.jpg')
    walk = (os.path.join(top, name) for top, _, names in os.walk('in') for name in names if name.endswith('.jpg'))
    assert len(list(predictor.stream(walk, out='in/later'))) == len(paths)
