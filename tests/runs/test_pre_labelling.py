"""`predict --format`, and the way back through `check` and `train`."""

import csv
import json
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

import mmdet_regionlets
from mmdet_regionlets import Predictor, UserError
from mmdet_regionlets.annotations.files import fold
from mmdet_regionlets.annotations.folder import Folder
from mmdet_regionlets.cli import main
from mmdet_regionlets.inference.label_sets import FORMATS
from mmdet_regionlets.inference.pixels import to_pixels
from mmdet_regionlets.inference.stems import Stems, frame_stem

from . import tiny
from .clips import write_clip

PIXEL = cv2.imencode('.png', np.zeros((30, 40, 3), np.uint8))[1].tobytes()


@pytest.fixture(scope='module')
def photos(trained, tmp_path_factory):
    """Like-named, turned, deep, empty and awkwardly named images, and a video."""
    root, sources = tmp_path_factory.mktemp('photos'), sorted((trained[1] / 'val').glob('*.png'))
    for name, source in zip(('train/a.png', 'val/a.png', 'A.PNG', 'clip_000001.png'), sources, strict=False):
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copy(source, root / name)
    pixels = [cv2.imread(str(source))[:96] for source in sources[4:]]
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(pixels[0][..., ::-1])).save(root / 'turned.jpg', exif=exif, quality=95)
    cv2.imwrite(str(root / 'deep.tif'), pixels[1].astype(np.uint16) * 257)
    cv2.imwrite(str(root / '=犬 & <co>.jpg'), pixels[2])
    cv2.imwrite(str(root / 'readme.png'), pixels[3])
    cv2.imwrite(str(root / 'empty.jpg'), np.full((100, 150, 3), 60, np.uint8))
    write_clip(root / 'clip.mp4', pixels[4:7])
    return root


def read_back(root):
    """Each image's names and boxes, and the problems that say more than that the set is small and has no splits."""
    data = Folder(root)
    labels = {each.image: [(box.name, *box.corners) for box in each.boxes] for each in data.select('all')}
    return labels, [problem for problem in data.problems_of_files if problem.kind != 'similar-classes']


def as_labels(detections):
    return [(each['name'], *(pytest.approx(value, abs=1e-3) for value in each['box'])) for each in detections]


@pytest.mark.parametrize('format', FORMATS)
def test_each_format_survives_a_round_trip_through_check(format, trained, photos):
    assert (
        main(['predict', str(trained[0]), str(photos), '--out', 'out', '--format', format, '--min-score', '0.3']) == 0
    )
    results = json.loads(Path('out/predictions.json').read_text())
    Path('out').rename('moved')
    copies = [Path('moved', *Path(result['copy']).parts[1:]).absolute() for result in results]
    labels, problems = read_back('moved')
    assert labels == {str(copy): as_labels(each['detections']) for copy, each in zip(copies, results, strict=True)}
    assert len(labels) == 12 and 8 <= sum(map(bool, labels.values())) < 12 and not problems
    assert main(['check', 'moved']) == 0
    for copy, result in zip(copies, results, strict=True):
        with Image.open(copy) as stored:  # As a tool that knows nothing of EXIF or of 16 bits shows it.
            assert stored.size == (result['width'], result['height']) and not stored.getexif()
            if 'frame' not in result:
                assert abs(np.array(stored, int)[..., ::-1] - to_pixels(result['image'])).mean() < 3
    assert Path(copies[0].parent, 'empty.jpg').read_bytes() == (photos / 'empty.jpg').read_bytes()
    if format == 'coco':
        coco = COCO('moved/annotations/instances_default.json')
        assert [len(coco.imgToAnns[key]) for key in coco.imgs] == [len(each['detections']) for each in results]
    if format == 'yolo':
        assert tiny.train('moved', 1).weights.is_file()


def write_one(root, format, names, image='a.png'):
    detections = [dict(name=name, label=n, score=0.5, box=[n, 1.25, 20.5, 30]) for n, name in enumerate(names)]
    labels = FORMATS[format](Path(root), names)
    labels.add(image, PIXEL, (40, 30), [*detections, dict(detections[0], box=[40, 3, 40, 9])])
    labels.close()
    return as_labels(detections)


LETTERS = st.sampled_from([*'ab01 .,;:=+-@#%\'"<&\\/é犬', 'no', '.jpg', '.det', 'readme', 'classes', 'train'])
TEXTS = st.lists(LETTERS, min_size=1, max_size=4).map(''.join)


@pytest.mark.parametrize('format', FORMATS)
@given(
    st.lists(TEXTS.map(lambda text: ' '.join(text.split())).filter(bool), min_size=1, max_size=3, unique=True), TEXTS
)
@example(['007', "'=1", 'null'], 'classes')
@example(['a'], 'a.det')
@example(['a'], 'a.jpg')
@example(['a'], 'labels')
@example(['a'], 'train')
@example(['a'], 'caf\udce9\n')
def test_any_names_of_classes_and_files_come_back(format, names, stem):
    with tempfile.TemporaryDirectory() as root:
        expected = write_one(root, format, names, Stems(for_labels=True).take(f'{stem}.png', False) + '.png')
        labels, problems = read_back(root)
    assert list(labels.values()) == [expected] and not problems


def test_a_spreadsheet_finds_nothing_to_compute_in_the_csv():
    write_one('.', 'csv', ['=1+1', '@x', '-b', '+c', '007', '3-4', '1e5', '12', "'90s", 'dog'], '=a.png')
    with open('labels.csv', encoding='utf-8-sig', newline='') as file:
        rows = list(csv.DictReader(file))
    assert ' '.join(row['class'] for row in rows) == "'=1+1 '@x '-b '+c '007 '3-4 '1e5 12 '90s dog"
    assert {row['filename'] for row in rows} == {'images/=a.png'}


@given(st.lists(st.tuples(st.sampled_from(['a', 'A', 'a_2', 'a_000001', 'a_2_000000']), st.booleans()), max_size=8))
def test_no_two_images_or_frames_get_one_name(sources):
    stems, drawn, labelled = Stems(for_labels=True), [], []
    for source, is_video in sources:
        drawn.append(stem := stems.take(f'{source}.x', is_video))
        labelled += [frame_stem(stem, 0), frame_stem(stem, 1)] if is_video else [stem]
    assert all(len(set(map(fold, names))) == len(names) for names in (drawn, labelled))


def test_mistakes_are_refused_before_anything_is_written(trained, photos):
    with pytest.raises(UserError, match="did you mean 'yolo'"):
        mmdet_regionlets.predict(trained[0], photos, out='out', format='YOLOv8')
    with pytest.raises(UserError, match='out='):
        Predictor(trained[0]).stream(photos, format='coco')
    assert not Path('out').exists()
