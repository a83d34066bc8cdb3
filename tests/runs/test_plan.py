"""From a config to its plan: what the user sets holds or is refused. Nothing is trained here."""

import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config

from mmdet_regionlets import UserError, cli
from mmdet_regionlets.engine.config_tree import config_text, datasets, leaves, lookup
from mmdet_regionlets.engine.data_on_disk import Data
from mmdet_regionlets.engine.plan import Machine, make_plan, plan_settings
from mmdet_regionlets.engine.request import Request, read_layers
from mmdet_regionlets.engine.settings import load_config, make_request

from ..support import zoo_config
from . import tiny

VOC = 'mmdet_regionlets::deep_regionlets/regionlets_r101-dc5_60k_voc0712.py'  # 60,000 steps of 4 images at 1e-3.
DEMO = 'mmdet_regionlets::recipes/regionlets-demo.py'
STOCK = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'
BATCH, RATE = 'train_dataloader.batch_size', 'optim_wrapper.optimizer.lr'


def planned(base, text='', options=None, data=None, processes=1):
    Path('child.py').write_text(f'_base_ = {base!r}\n{text}\n')
    request = make_request(load_config('child.py'), {'classes': ['cat', 'dog'], **(options or {})}, data)
    return plan_settings(request, Data(), Machine(processes))


def schedule(cfg):
    steps = cfg.train_cfg.max_iters, cfg.param_scheduler[1].milestones, cfg.train_cfg.val_interval
    return cfg.optim_wrapper.optimizer.lr, *steps, cfg.default_hooks.checkpoint.interval


def test_planning_changes_nothing_and_gives_the_same_plan_each_time(tmp_path):
    request = make_request(zoo_config('regionlets-small'), {'recipe.length': 2}, tiny.write_pairs('data', 10))
    before, files = copy.deepcopy(request.cfg.to_dict()), tiny.snapshot(tmp_path)
    first, again = (make_plan(request, Data(), Machine()) for _ in range(2))
    assert request.cfg.to_dict() == before and tiny.snapshot(tmp_path) == files
    assert first.cfg.to_dict() == again.cfg.to_dict() and first.splits == again.splits
    assert first.classes == ('cat', 'dog') and [len(first.splits[role]) for role in ('train', 'val')] == [8, 2]
    assert first.cfg.train_cfg.max_iters == 400  # Twice 140 √8 images, 2 a step, rounded up to 50.


@pytest.fixture(scope='module')
def voc():
    cfg = zoo_config('regionlets_r101-dc5_60k_voc0712')
    return cfg, read_layers(cfg)


@given(batch=st.integers(1, 16), processes=st.integers(1, 8), interval=st.none() | st.integers(1, 20000))
def test_r2_u8_any_batch_sees_the_same_images_and_a_plan_is_its_own_plan(voc, batch, processes, interval):
    options = {'classes': ['a'], BATCH: batch} | ({'train_cfg.val_interval': interval} if interval else {})
    cfg = plan_settings(make_request(voc[0], options, layers=voc[1]), Data(), Machine(processes)).cfg
    total = batch * processes
    assert 0 <= cfg.train_cfg.max_iters * total - 240000 < total
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(1e-3 * total / 4)
    assert cfg.train_cfg.val_interval == (interval or -(-40000 // total))
    assert plan_settings(Request(cfg), Data(), Machine(processes)).cfg.to_dict() == cfg.to_dict()


@pytest.mark.parametrize(
    ('text', 'options', 'expected'),
    [
        ('', {}, (2.5e-4, 240000, [160000], 40000, 20000)),
        ('', {'train_cfg.val_interval': 100}, (2.5e-4, 240000, [160000], 100, 20000)),
        ('train_cfg = dict(val_interval=100)', {}, (2.5e-4, 240000, [160000], 100, 20000)),
        ('default_hooks = dict(checkpoint=dict(interval=7))', {}, (2.5e-4, 240000, [160000], 40000, 7)),
        ('', {RATE: 0.003}, (0.003, 240000, [160000], 40000, 20000)),
        ('', {RATE: 0.004, 'auto_scale_lr.enable': True}, (0.001, 240000, [160000], 40000, 20000)),
        ('', {'param_scheduler.1.milestones': [30000]}, (2.5e-4, 60000, [30000], 10000, 5000)),
        ('', {'train_cfg.max_iters': 60000}, (2.5e-4, 60000, [40000], 10000, 5000)),
        (  # A schedule of the user's own, for the base batch.
            'train_cfg = dict(max_iters=50000, val_interval=100)\nauto_scale_lr = dict(base_iters=50000)',
            {},
            (2.5e-4, 200000, [160000], 400, 20000),
        ),
    ],
)
def test_u8_with_a_quarter_of_the_batch_defaults_follow_and_own_settings_hold(text, options, expected):
    assert schedule(planned(VOC, text, {BATCH: 1, **options}).cfg) == expected


def test_u8_the_stored_config_has_the_rate_that_runs_and_means_the_same_when_read_again():
    cfg = planned('mmdet_regionlets::decoupled/decoupled_r18-c4_30e_voc0712.py', options={BATCH: 2}).cfg
    assert cfg.optim_wrapper.optimizer.lr == 6.25e-4
    Path('config.py').write_text(config_text(cfg))
    for batch, rate in ((2, 6.25e-4), (32, 0.01)):
        again = plan_settings(make_request(load_config('config.py'), {BATCH: batch}), Data(), Machine()).cfg
        assert again.optim_wrapper.optimizer.lr == rate and again.auto_scale_lr.base_batch_size == batch


@pytest.mark.parametrize(
    'line',
    [
        "top = '/old'\ndata_root = f'{top}/set/'",
        "data_root = '/old' + '/set/'",
        "import os.path\ndata_root = os.path.join('/old', 'set', '')",
        "data_root: str = '/old/set/'",
        "data_root = (\n    '/old/set/'\n)",
        "data_root = '{{$NO_SUCH_VARIABLE:/old/set/}}'",
    ],
)
def test_u8_a_childs_data_root_holds_however_the_base_wrote_its_own(line):
    dataset = "dict(type='CocoDataset', ann_file=data_root + 'a.json', data_prefix=dict(img=data_root + 'images/'))"
    other = "dict(ann_file='/old/settings/b.json')"
    lines = [line, "model = dict(type='X')", f'test_dataloader = dict(dataset={dataset})', f'test_evaluator = {other}']
    Path('base.py').write_text('\n'.join(lines))
    Path('middle.py').write_text("_base_ = 'base.py'\ndata_root = '/middle'")
    for plan in (planned('base.py', "data_root = '/new'"), planned('middle.py', options={'data_root': '/new'})):
        (node,) = datasets(plan.cfg)
        assert (node.ann_file, node.data_prefix.img) == ('/new/a.json', '/new/images/')
        assert plan.cfg.test_evaluator.ann_file == '/old/settings/b.json'


def test_u8_a_path_that_the_user_gives_is_not_moved():
    own = {'data_root': '/new', 'test_dataloader.dataset.data_root': 'data/VOCdevkit/mine'}
    roots = [node.data_root for node in datasets(planned(VOC, options=own).cfg)]
    assert roots == ['/new/VOC2007', '/new/VOC2012', '/new/VOC2007', 'data/VOCdevkit/mine']


@pytest.mark.parametrize(
    ('base', 'text', 'options', 'message'),
    [
        (DEMO, '', {'recipe.lenght': 3}, "recipe has no setting 'lenght' .did you mean 'length'"),
        (DEMO, 'recipe = dict(imagesize=256)', {}, "did you mean 'image_size'"),
        (DEMO, '', {'recipe.length': 3}, 'no effect, since this config fixes train_cfg.max_iters'),
        (DEMO, 'recipe = dict(image_size_range=(64, 96))', {}, 'this config fixes recipe.image_size'),
        (VOC, '', {'auto_scale_lr.enabled': False}, "did you mean 'enable'"),
        (VOC, '', {'model.test_cfg.rcnn.max_per_image': 5}, "did you mean 'max_per_img'"),
        (VOC, 'model = dict(test_cfg=dict(rcnn=dict(score_threshold=0.5)))', {}, "did you mean 'score_thr'"),
        (VOC, '', {'train_pipeline.2.scale': (64, 64)}, 'set train_dataloader.dataset.datasets.0.pipeline'),
        (STOCK, 'test_pipeline = _base_.test_pipeline[:1]', {}, 'test_pipeline is only a variable'),
        (STOCK, '', {'dataset_type': 'VOCDataset'}, 'set train_dataloader.dataset.type'),
        (VOC, '', {'model.roi_head.bbox_head.num_classes': 20}, 'follows from the classes, and is 2'),
        (VOC, '', {'model.roi_head.bbox_head.roi_feat_size': 7}, "follows from the extractor's regions, and is 4"),
        (VOC, '', {BATCH: 0}, 'must be a whole number'),
        (VOC, '', {'default_hooks.checkpoint.save_best': 'mAP70'}, 'choose the weights on the test split'),
    ],
)
def test_u8_a_setting_that_would_be_ignored_is_refused(base, text, options, message, stopped):
    with pytest.raises(UserError, match=message):
        planned(base, text, options, stopped.data if base == DEMO else None)


def test_u8_a_limit_that_is_given_holds_even_where_it_is_the_default(stopped):
    crowded, limit = {'recipe.most_objects': 500}, 'model.test_cfg.rcnn.max_per_img'
    plans = (planned(DEMO, '', crowded | more, stopped.data) for more in ({}, {limit: 300}))
    assert [lookup(plan.cfg, limit) for plan in plans] == [1500, 300]


def test_u8_settings_that_only_look_odd_pass():
    pipeline = 'test_pipeline = _base_.test_pipeline[:1]\ntest_dataloader = dict(dataset=dict(pipeline=test_pipeline))'
    cfg = planned(STOCK, pipeline, {'model.test_cfg.rcnn.mask_thr_binary': 0.4, 'feature_cache': False}).cfg
    assert len(cfg.test_dataloader.dataset.pipeline) == 1 and cfg.model.test_cfg.rcnn.mask_thr_binary == 0.4


def test_u8_a_dumped_configs_stale_data_root_does_not_stop_its_child():
    dump = (
        "data_root = 'data/coco/'\nmodel = dict(type='X')\ntest_dataloader = dict(dataset=dict(ann_file='/own/a.json'))"
    )
    Path('dump.py').write_text(dump)
    assert planned('dump.py', "model = dict(type='Y')").cfg.test_dataloader.dataset.ann_file == '/own/a.json'


def test_u8_a_data_root_that_reaches_nothing_is_refused():
    Path('base.py').write_text("model = dict(type='X')\ntest_dataloader = dict(dataset=dict(ann_file='/old/a.json'))")
    with pytest.raises(UserError, match='no data set of this config lies in data_root'):
        planned('base.py', "data_root = '/new'")


def test_u8_data_keeps_the_users_choice_of_the_best_weights():
    data = tiny.write_pairs('data', 10)
    for choice in ('mAP70', None):
        cfg = planned(DEMO, f'default_hooks = dict(checkpoint=dict(save_best={choice!r}))', data=data).cfg
        assert cfg.default_hooks.checkpoint.save_best == choice


def test_u8_the_command_line_keeps_spaces_and_commas_in_names():
    pairs = ['load_from=my runs/a,b (2).pth', 'classes=[traffic light, dog]', 'scale=(1, 2)', 'load_from.x=None']
    assert list(cli.settings_of(pairs).values()) == ['my runs/a,b (2).pth', ['traffic light', 'dog'], (1, 2), None]


@pytest.mark.parametrize(
    ('base', 'options', 'chooses'),
    [
        (VOC, {}, False),
        ('mmdet_regionlets::decoupled/decoupled_r18-c4_30e_voc0712.py', {}, False),
        ('mmdet::pascal_voc/faster-rcnn_r50_fpn_1x_voc0712.py', {'default_hooks.checkpoint.save_best': 'auto'}, False),
        (VOC, {'val_dataloader.dataset.split': 'val'}, True),
        (STOCK, {'default_hooks.checkpoint.save_best': 'auto'}, True),
    ],
)
def test_l7_the_test_split_never_chooses_the_weights(base, options, chooses):
    plan = planned(base, options=options)
    assert bool(plan.cfg.default_hooks.checkpoint.get('save_best')) == chooses
    assert any('picks no best' in note for note in plan.notes) != chooses


@pytest.mark.parametrize(
    ('machine', 'wrapper'),
    [
        (Machine(1, 'cuda'), 'AmpOptimWrapper'),
        (Machine(1, 'cpu', True), 'CpuAmpOptimWrapper'),
        (Machine(1, 'cpu', False), 'OptimWrapper'),
    ],
)
def test_mixed_precision_follows_the_machine(voc, machine, wrapper):
    request = make_request(voc[0], {'classes': ['a'], 'optim_wrapper.type': 'AmpOptimWrapper'}, layers=voc[1])
    assert plan_settings(request, Data(), machine).cfg.optim_wrapper.type == wrapper


def test_a_stock_data_set_is_known_by_content_too(coco_shapes):
    def identity(labels, images):
        dataset = dict(type='CocoDataset', ann_file=str(labels), data_prefix=dict(img=str(images)))
        return {each.identity for each in Data().examples(Config(dict(val_dataloader=dict(dataset=dataset))), 'val')}

    original = identity(labels := coco_shapes / 'annotations/instances_val2017.json', coco_shapes / 'val2017')
    content = json.loads(labels.read_text())
    for index, image in enumerate(content['images']):
        Path(f'{index}.jpg').write_bytes((coco_shapes / 'val2017' / image['file_name']).read_bytes())
        image['file_name'] = f'{index}.jpg'
    content['annotations'].reverse()
    Path('moved.json').write_text(json.dumps(content))
    assert identity('moved.json', '.') == original and len(original) == 4
    content['annotations'][-1]['bbox'][0] += 1
    Path('moved.json').write_text(json.dumps(content))
    assert len(identity('moved.json', '.') - original) == 1


@given(
    st.recursive(
        st.integers() | st.text('ab') | st.none(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from('xyz'), inner, max_size=3),
    )
)
def test_each_leaf_is_found_under_its_name(tree):
    found = leaves({'top': tree})
    assert all(lookup({'top': tree}, key) == value for key, value in found.items())
    assert not any(isinstance(value, dict) for value in found.values())


@pytest.mark.parametrize('text', ['', '# To do.', 'model = None', 'train_dataloader = dict(batch_size=2)'])
def test_u9_a_config_without_a_model_gets_one_line(text, stopped, capsys):
    Path('empty.py').write_text(text)
    data, run = str(stopped.data), str(stopped.run)
    commands = [['train', 'empty.py'], ['train', 'empty.py', '--data', data], ['test', run, '--config', 'empty.py']]
    assert [*map(cli.main, commands)] == [1, 1, 1]
    assert [('empty.py has no model' in line) for line in capsys.readouterr().err.splitlines()] == [True] * 3
