"""What a recipe reads from the data beyond sizes: whether to flip, and how many objects to allow for."""

import copy
import functools
import random
import shutil
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdet_regionlets import UserError
from mmdet_regionlets.annotations import Box, Record, open_folder
from mmdet_regionlets.datasets.shapes import write_shapes
from mmdet_regionlets.engine.mirror_classes import mirror_classes
from mmdet_regionlets.engine.recipe import fit_recipe

from ..support import zoo_config
from .signs import glyph, write_signs

recipe = functools.cache(zoo_config)


def fitted(records, name='regionlets-small', **settings):
    cfg = copy.deepcopy(recipe(name))
    cfg.merge_from_dict(settings)
    fit_recipe(cfg, records, 1)
    return cfg


def flip_probability(cfg):
    (flip,) = [step for step in cfg.train_dataloader.dataset.pipeline if step.type == 'RandomFlip']
    return flip.prob


def records_of(root, split='all'):
    return open_folder(str(root)).select(split)


def signs(masks, **how):
    masks = masks if isinstance(masks, dict) else {f'class {i}': glyph(text) for i, text in enumerate(masks)}
    write_signs('signs', masks, **how)
    return records_of('signs')


MIRRORED = {
    'arrows': ('←→↑↓', {}),
    'five images': ('←→', dict(images=5)),
    'b and d': ('bdo', {}),
    'slashes': ('/\\', {}),
    'a word and its mirror image': ({'class 0': glyph('STOP'), 'class 1': glyph('STOP', mirrored=True)}, {}),
    'hands in any pose': ({'class 0': glyph('R'), 'class 1': glyph('R', mirrored=True)}, dict(tilt=180)),
    'eyes that differ only in their place': ('oo', dict(halves=True)),
}
UNHARMED = {
    'up and down': ('↑↓', {}),
    'names that only sound mirrored': ({'left': glyph('o'), 'right': glyph('x')}, {}),
    'different things on each side': ('ox', dict(halves=True)),
    'classes that look the same': ('RR', {}),
    'one class': ('R', {}),
}


@pytest.mark.parametrize('case', MIRRORED)
def test_u3_mirror_images_are_not_flipped(case):
    cfg = fitted(signs(MIRRORED[case][0], **MIRRORED[case][1]))
    assert (flip_probability(cfg), cfg.recipe.mirror_classes) == (0, [['class 0', 'class 1']])


@pytest.mark.parametrize('characters', [string.digits, string.ascii_uppercase])
def test_u3_text_is_not_flipped(characters):
    assert flip_probability(fitted(signs(characters, images=6 * len(characters)))) == 0


@pytest.mark.parametrize('case', UNHARMED)
def test_u3_other_classes_keep_their_flips(case):
    assert flip_probability(fitted(signs(UNHARMED[case][0], **UNHARMED[case][1]))) == 0.5


def test_u3_the_generated_shapes_keep_their_flips(tmp_path):
    write_shapes(tmp_path, train=60, val=1)
    assert mirror_classes(records_of(tmp_path)) == []


@pytest.mark.parametrize('name', ['bccd', 'chess', 'voc-mini', 'coco-mini'])
def test_u3_real_data_keeps_its_flips(real_data, name):
    folder = open_folder(str(real_data / name))
    assert mirror_classes(folder.select(folder.roles['train'])) == []


def test_u3_the_users_probability_stays():
    cfg = fitted(signs('←→'), **{'train_dataloader.dataset.pipeline.3.prob': 0.5})
    assert flip_probability(cfg) == 0.5


def test_the_choices_depend_on_neither_paths_nor_order():
    records = signs('bdpq25', images=40)
    expected = fitted(records).to_dict()
    shutil.move('signs', 'moved')
    moved = records_of('moved')
    assert fitted(random.Random(0).sample(moved, len(moved))).to_dict() == expected


def crowd_of(objects, crowds=0):
    boxes = [Box('a', (0, 0, 9, 9))] * objects + [Box('a', (0, 0, 9, 9), crowd=True)] * crowds
    return [Record('', '', boxes[:1], (640, 640)), Record('', '', boxes, (640, 640))]


RECIPES = ['regionlets-demo', 'regionlets-small', 'two-pass-small']


@given(st.sampled_from(RECIPES), st.sampled_from([1, 33, 100, 301, 779, 3000]))
def test_u4_the_limits_cover_the_densest_image_and_never_fall(name, objects):
    def limits(model):
        train, test = model.train_cfg, model.test_cfg
        positives = [stage.sampler.num * stage.sampler.pos_fraction for stage in (train.rpn, train.rcnn)]
        proposals = [stage[key] for stage in (train.rpn_proposal, test.rpn) for key in ('nms_pre', 'max_per_img')]
        return [*positives, *proposals, test.rcnn.max_per_img]

    cfg = fitted(crowd_of(objects), name)
    for chosen, default in zip(limits(cfg.model), limits(recipe(name).model), strict=True):
        assert chosen >= max(objects, default)
    before = cfg.to_dict()
    fit_recipe(cfg, crowd_of(objects), 1)
    assert cfg.to_dict() == before


def test_u4_ordinary_images_and_crowds_leave_the_limits_alone():
    model, default = fitted(crowd_of(30, crowds=500)).model, recipe('regionlets-small').model
    assert (model.train_cfg, model.test_cfg) == (default.train_cfg, default.test_cfg)


def test_u4_the_users_limits_stay():
    own = {'model.test_cfg.rcnn.max_per_img': 50, 'model.train_cfg.rcnn.sampler.num': 64}
    model = fitted(crowd_of(779), **own).model
    sampler = model.train_cfg.rcnn.sampler
    assert (model.test_cfg.rcnn.max_per_img, sampler.num, sampler.pos_fraction) == (50, 64, 0.25)
    assert fitted(crowd_of(779), **{'recipe.most_objects': 0}).model.test_cfg.rcnn.max_per_img == 300
    assert fitted(crowd_of(3), **{'recipe.most_objects': 2000}).model.test_cfg.rcnn.max_per_img >= 2000
    with pytest.raises(UserError, match='most_objects'):
        fitted(crowd_of(3), **{'recipe.most_objects': 'many'})
