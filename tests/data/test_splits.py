"""Which images validate: never the test split, and never near-copies of training images."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mmdet_regionlets.annotations import Box, Folder, Record, arranging, copies
from mmdet_regionlets.annotations.ledger import Ledger
from mmdet_regionlets.annotations.splits import divide
from mmdet_regionlets.paths import digest

from .layouts import SIZE, contents, kinds, picture, write, xml

DOG = [('dog', (1, 2, 30, 20))]


def clip(root, name, frames, seed, objects=DOG):
    """A camera pans over a scene by a pixel a frame, with noise and changing exposure."""
    rng = np.random.default_rng(seed)
    scene = np.asarray(Image.fromarray(rng.integers(30, 200, (8, 24, 3), np.uint8)).resize((SIZE[0] * 2, SIZE[1])))
    for n in range(frames):
        write(root / f'{name}-{n}.xml', xml(objects))
        pixels = scene[:, n : n + SIZE[0]] * rng.uniform(0.8, 1.1) + rng.uniform(0, 20, (*SIZE[::-1], 3))
        Image.fromarray(pixels.astype(np.uint8)).save(root / f'{name}-{n}.jpg')


def scenes(root, split):
    return {stem.partition('-')[0] for stem in contents(root, split)}


def voc(root, **lists):
    for stem in {stem for own in lists.values() for stem in own}:
        picture(root / f'JPEGImages/{stem}.jpg')
        write(root / f'Annotations/{stem}.xml', xml(DOG, f'{stem}.jpg'))
    for split, own in lists.items():
        write(root / f'ImageSets/Main/{split}.txt', '\n'.join(own))
    return Folder(root)


def test_l7_the_frames_of_a_clip_stay_on_one_side(tmp_path):
    for n in range(10):
        clip(tmp_path, f'clip{n}', 10, n)
    assert (len(scenes(tmp_path, 'train')), len(scenes(tmp_path, 'val')), len(contents(tmp_path, 'val'))) == (8, 2, 20)
    assert kinds(tmp_path, 'warning') == ['held-out']


def test_l7_copies_stay_on_one_side_whatever_their_size_and_format(tmp_path):
    for n in range(15):
        clip(tmp_path, str(n), 1, n)
        shutil.copy(tmp_path / f'{n}-0.jpg', tmp_path / f'{n}-copy.jpg')
        with Image.open(tmp_path / f'{n}-0.jpg') as image:
            image.resize((128, 80)).convert('L').save(tmp_path / f'{n}-large.png')
        for kind in ('copy', 'large'):
            write(tmp_path / f'{n}-{kind}.xml', xml(DOG, size=(0, 0)))
    assert (len(scenes(tmp_path, 'train')), len(scenes(tmp_path, 'val'))) == (12, 3)


def test_l7_a_single_scene_is_split_with_a_warning(tmp_path):
    clip(tmp_path, 'only', 20, 0)
    assert contents(tmp_path, 'val') and 'leak' in kinds(tmp_path, 'warning')


def test_l7_moving_and_renaming_leaves_the_split_as_it_was(tmp_path):
    def held_out():
        return {digest(record.image) for record in Folder(tmp_path).splits['val']}

    for n in range(30):
        clip(tmp_path, str(n), 1, n)
    before = held_out()
    for path in list(tmp_path.iterdir()):
        number = int(path.stem.partition('-')[0])
        (folder := tmp_path / f'batch{number % 3}').mkdir(exist_ok=True)
        path.rename(folder / f'{99 - number}{path.suffix}')
    assert len(before) == 6 and held_out() == before


@pytest.fixture(scope='module')
def photos(tmp_path_factory):
    paths = [tmp_path_factory.getbasetemp() / f'split-photos/{n}.png' for n in range(40)]
    for n, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(np.random.default_rng(n).integers(0, 255, (16, 16), np.uint8)).save(path)
    return list(map(str, paths))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(['', *'aaaaabcde']), min_size=2, max_size=40), st.randoms(use_true_random=False))
def test_l7_each_class_is_on_both_sides_where_it_can_be(photos, names, random):
    records = [
        Record(path, '', [Box(name, (0, 0, 1, 1))] * bool(name)) for path, name in zip(photos, names, strict=False)
    ]
    train, val, _ = divide(records, Ledger())
    assert sorted(record.image for record in train + val) == sorted(photos[: len(names)])
    assert {box.name for record in train for box in record.boxes} == set(names) - {''}
    assert {box.name for record in val for box in record.boxes} == {n for n in names if n and names.count(n) > 1}
    random.shuffle(records)
    assert {record.image for record in divide(records, Ledger()).val} == {record.image for record in val}


def test_l7_the_search_in_a_large_set_finds_what_comparing_all_pairs_finds(monkeypatch, tmp_path):
    for n in range(40):
        clip(tmp_path, str(n), 5, n)
    paths = sorted(map(str, tmp_path.glob('*.jpg')))
    monkeypatch.setattr(copies, '_EXHAUSTIVE', 0)
    monkeypatch.setattr(copies, '_LEAF', 32)
    groups = copies.Likeness([Record(path, '') for path in paths], Ledger()).groups(0.7)
    clips = [Path(path).stem.partition('-')[0] for path in paths]
    assert len(set(groups)) == len(set(zip(groups, clips, strict=True))) == 40


@pytest.mark.parametrize(
    ('lists', 'val'),
    [
        (dict(trainval='abcde', train='abc', val='de'), 'de'),
        (dict(trainval='abcde', train='abc'), 'de'),
        (dict(trainval='abcde', val='de'), 'de'),
        (dict(trainval='abcde'), None),
        (dict(train='abcde'), None),
        (dict(train='abcde', val='abcde'), None),
    ],
)
def test_l7_the_test_split_never_validates(lists, val, tmp_path):
    folder = voc(tmp_path, test='xy', **lists)
    train, validation, test = (set(contents(folder, folder.roles[role])) for role in ('train', 'val', 'test'))
    assert (train ^ validation, test, folder.held_out) == (set('abcde'), set('xy'), False)
    assert validation == set(val) if val else len(validation) == 1
    assert set(contents(folder, 'trainval')) == set('abcde')


def test_the_automatic_split_is_made_only_when_it_is_asked_for(monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(arranging, 'divide', lambda *given: calls.append(given) or divide(*given))
    folder = voc(tmp_path, trainval='abcde', test='xy')
    folder.require_sound()
    assert [len(folder.select(split)) for split in ('trainval', folder.roles['test'], 'all')] == [5, 2, 7]
    assert (folder.problems_of_files, calls) == ([], [])
    assert [problem.kind for problem in folder.problems] == ['held-out']
    assert (len(folder.select('train')), len(folder.select('val')), len(calls)) == (4, 1, 1)


def test_l7_a_copy_of_a_test_image_is_reported_whichever_side_it_is_held_on(tmp_path):
    voc(tmp_path, trainval='abcde', test='vwxyz')
    for trained, tested in zip('abcde', 'vwxyz', strict=True):
        shutil.copy(tmp_path / f'JPEGImages/{trained}.jpg', tmp_path / f'JPEGImages/{tested}.jpg')
    assert kinds(tmp_path, 'warning').count('leak') == 5


def test_l7_a_test_split_that_repeats_validation_is_none(tmp_path):
    folder = voc(tmp_path, train='abc', val='de', test='de')
    assert (list(folder.splits), [problem.kind for problem in folder.problems]) == (['train', 'val'], ['no-test'])


def test_l7_lists_of_two_folds_stop(tmp_path):
    voc(tmp_path, train='abc', val='de')
    write(tmp_path / 'fold1/train.txt', 'JPEGImages/d.jpg\nJPEGImages/e.jpg\n')
    assert kinds(tmp_path) == ['two-readings']


def test_check_says_when_training_would_have_no_validation(tmp_path):
    (problem,) = voc(tmp_path, trainval='a').problems
    assert 'no image to spare for validation' in problem.message
