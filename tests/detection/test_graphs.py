"""Replayed passes against the same passes in Python. Without a GPU, a stand-in repeats the work in a graph's place."""

import contextlib
import copy
import gc
import threading
import weakref

import pytest
import torch
from mmengine.model import MMDistributedDataParallel
from mmengine.optim import build_optim_wrapper
from torch.testing import assert_close

from mmdet_regionlets.models.detectors import samples
from mmdet_regionlets.runtime import graphs
from mmdet_regionlets.runtime.fusion import accelerate

from .detectors import KINDS, batch, detections, detector, losses_and_gradients, pair, prepared, sample_in_order

CUDA = torch.cuda.is_available()
DEVICE = 'cuda' if CUDA else 'cpu'
needs_cuda = pytest.mark.skipif(not CUDA, reason='needs a GPU')
WIDE, WIDE_TOO, TALL = [(64, 96, 3, 1), (60, 70, 0, 0)], [(50, 90, 9, 0), (64, 64, 1, 2)], [(128, 64, 20, 0)]
CLOSE = dict(rtol=1e-3, atol=1e-3)


class StandIn:
    """As a graph, it uses no random number when it records, and writes to the same tensors at each replay."""

    random_state, set_random_state = staticmethod(torch.get_rng_state), staticmethod(torch.set_rng_state)

    def has_room(self):
        return True

    def record(self, work):
        learning = torch.is_grad_enabled()
        with torch.random.fork_rng():
            results = [each.detach().clone().fill_(-7) for each in work()]

        def replay():
            with torch.inference_mode(False), torch.set_grad_enabled(learning):
                for result, new in zip(results, work(), strict=True):
                    result.copy_(new.detach())
            return results

        return replay


@pytest.fixture(autouse=True)
def device(monkeypatch):
    if not CUDA:
        monkeypatch.setattr(graphs, '_Device', StandIn)
        monkeypatch.setattr(graphs, 'is_ordinary', lambda tensor: True)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def twins(kind='stock fpn', more=None):
    """One detector that replays, and an equal one that does not. Both pad alike."""
    model = accelerate(detector(kind, {'data_preprocessor.pad_size_divisor': 32, **(more or {})}).to(DEVICE))
    plain = copy.deepcopy(model)
    plain.cuda_graphs = False
    return model, plain


def recordings(model):
    return graphs._replayers[model].count if model in graphs._replayers else 0


@pytest.fixture(autouse=True)
def same_lots(monkeypatch):
    """A random number is drawn for each slot, so the twins need as many slots."""
    stock = samples.truth_of
    monkeypatch.setattr(samples, 'truth_of', lambda *arguments: stock(*arguments[:3], True))


def seeded(function, *arguments):
    torch.manual_seed(1)
    return function(*arguments)


def total_loss(model, data):
    return model.parse_losses(model(**prepared(model, data), mode='loss'))[0]


def assert_same_step(model, plain, images):
    data = batch(*images)
    (losses, gradients), expected = (seeded(losses_and_gradients, each.train(), data) for each in (model, plain))
    assert_close(losses, expected[0], **CLOSE)
    for name, gradient in expected[1].items():
        assert (gradients[name] - gradient).norm() <= 2e-3 * gradient.norm() + 1e-7, name


def assert_same_detections(model, plain, images):
    data = batch(*images)
    found = detections(model.eval(), data)
    assert_close(found, detections(plain.eval(), data), rtol=1e-3, atol=1e-2)
    assert len(found[0]['scores'])


@pytest.mark.parametrize('kind', KINDS if CUDA else ['stock fpn'])
def test_replays_equal_python_and_each_kind_of_input_is_recorded_once(kind):
    model, plain = twins(kind)
    for images in (WIDE, TALL, WIDE_TOO, TALL):
        assert_same_step(model, plain, images)
        assert_same_detections(model, plain, images)
    assert recordings(model) == 4 and recordings(plain) == 0


def _extractor(**settings):
    return {'roi_head.bbox_roi_extractor': dict(settings, _delete_=True, out_channels=8, featmap_strides=[16])}


OTHER_MODULES = {
    'deformable': {
        **_extractor(type='DeformableRoIExtractor', hidden_channels=[8]),
        'backbone': dict(dcn=dict(type='DeformableConv'), stage_with_dcn=(False, False, False, True), depth=50),
        'neck.in_channels': 256,
        'rpn_head.in_channels': 128,
    },
    'naive pooling, several kernels': {
        **_extractor(type='GaussianRoIExtractor'),
        'roi_head.bbox_head.type': 'MultiKernelBBoxHead',
    },
    'more regionlets than a kernel holds': _extractor(
        type='RegionletRoIExtractor', regions=7, density=9, gate='channel'
    ),
    'vgg16, a stage as the head': {
        'backbone': dict(_delete_=True, type='VGG16', out_blocks=(5,)),
        'neck': dict(_delete_=True, type='FPN', in_channels=[512], out_channels=256, num_outs=1),
        'rpn_head.in_channels': 256,
        'roi_head.bbox_roi_extractor.out_channels': 256,
        'roi_head.bbox_head': dict(in_channels=256, trunk=dict(_delete_=True, type='ResNetStageTrunk', depth=18)),
    },
}


@needs_cuda
@pytest.mark.parametrize('modules', OTHER_MODULES)
def test_the_other_known_modules_replay(modules):
    model, plain = twins('roialign', OTHER_MODULES[modules])
    for images in (WIDE, WIDE_TOO):
        assert_same_step(model, plain, images)
        assert_same_detections(model, plain, images)
    assert recordings(model) == 2


def test_each_replay_draws_new_samples_and_gradients_add_up():
    model, plain = twins()
    data, sums = batch(*WIDE), []
    for each in (model, plain):
        torch.manual_seed(1)
        losses = []
        for factor in (1, 3):
            losses.append(total_loss(each, data))
            (factor * losses[-1]).backward()
        assert losses[0] != losses[1]
        sums.append((losses, each.rpn_head.rpn_conv.weight.grad))
    assert_close(*sums, **CLOSE)


def test_an_overtaken_pass_and_a_second_derivative_are_computed_again():
    model, plain = twins()
    data, results = [batch(*WIDE), batch(*WIDE_TOO)], []
    for each in (model, plain):
        torch.manual_seed(1)
        weight = each.backbone.layer2[0].conv1.weight
        first, second = (total_loss(each, own) for own in data)
        (both,) = torch.autograd.grad(first + second, weight, retain_graph=True)
        (slope,) = torch.autograd.grad(second, weight, create_graph=True)
        (curvature,) = torch.autograd.grad(slope.square().sum(), weight)
        results.append((both, slope, curvature / curvature.norm(), torch.rand(3, device=DEVICE)))
    assert_close(*results, **CLOSE)


def _scale_in_place(model):
    model.backbone.layer1[0].bn1.running_var.data *= 4


def _new_parameter(model):
    model.roi_head.bbox_head.fc_cls.bias = torch.nn.Parameter(torch.arange(4.0, device=DEVICE))


def _new_storage(model):
    model.rpn_head.rpn_reg.weight.data = model.rpn_head.rpn_reg.weight.data * 2


def _hook(model):
    model.neck.register_forward_hook(lambda _, inputs, maps: tuple(level / 2 for level in maps))


CHANGES = {
    'values': (_scale_in_place, 0),
    'parameter': (_new_parameter, 2),
    'storage': (_new_storage, 2),
    'frozen': (lambda model: model.neck.requires_grad_(False), 2),
    'attribute': (lambda model: setattr(model.roi_head.bbox_roi_extractor, 'box_scale', 1.5), 2),
    'setting': (lambda model: model.test_cfg.rcnn.update(max_per_img=3), 1),
    'hook': (_hook, 0),
}


@pytest.mark.parametrize('change', CHANGES)
def test_no_change_to_the_model_is_missed(change):
    (model, plain), (apply, new_recordings) = twins(), CHANGES[change]
    for changed in ([], [model, plain]):
        for each in changed:
            apply(each)
        assert_same_step(model, plain, TALL)
        assert_same_detections(model, plain, TALL)
    assert recordings(model) == 2 + new_recordings


class Counter(torch.nn.Module):
    calls = 0

    def forward(self, maps):
        Counter.calls += 1
        return maps


@pytest.mark.parametrize('replayable', [False, True])
def test_a_users_module_runs_in_python_unless_it_says_otherwise(replayable, monkeypatch):
    model, plain = twins()
    model.neck = torch.nn.Sequential(model.neck, Counter())
    if replayable:
        monkeypatch.setattr(Counter, 'replayable', True, raising=False)
    assert_same_detections(model, plain, TALL)
    before = Counter.calls
    assert_same_detections(model, plain, TALL)
    assert recordings(model) == replayable and Counter.calls - before == (0 if replayable and CUDA else 1)


@pytest.mark.parametrize('replayable', [False, True])
def test_a_batch_is_padded_further_only_for_a_graph(replayable, monkeypatch):
    model, sizes = twins('roialign', {'data_preprocessor.pad_size_divisor': 16})[0], set()
    monkeypatch.setattr(Counter, 'replayable', replayable, raising=False)
    monkeypatch.setattr(Counter, 'forward', lambda _, images: sizes.add(images.shape[2:]) or images)
    model.backbone = torch.nn.Sequential(Counter(), model.backbone)
    total_loss(model, batch((40, 70, 1, 0)))
    assert sizes == {(64, 96) if replayable else (48, 80)}


def test_a_passing_hook_costs_no_recording_and_moving_the_model_frees_them():
    model, plain = twins()
    for hooked in (False, True, False, True, False):
        with model.neck.register_forward_hook(lambda *_: None) if hooked else contextlib.nullcontext():
            assert_same_detections(model, plain, TALL)
    assert recordings(model) == 1 and recordings(model.cpu()) == 0


def _gradients_under_ddp(rank, folder):
    torch.distributed.init_process_group('gloo', f'file://{folder}/store', rank=rank, world_size=2)
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)
    models, found = twins(), []
    data = [batch(*images) for images in (WIDE, TALL, WIDE_TOO, TALL)][rank::2]
    for model in models:
        torch.manual_seed(rank)
        wrapped = MMDistributedDataParallel(model, broadcast_buffers=False)
        optimizer = build_optim_wrapper(model, dict(optimizer=dict(type='SGD', lr=1e-3)))
        start = model.rpn_head.rpn_conv.weight.detach().clone()
        with pytest.MonkeyPatch.context() as patch:
            sample_in_order(patch)
            for own in data:
                wrapped.train_step(copy.deepcopy(own), optimizer)
        found.append((model.rpn_head.rpn_conv.weight.detach() - start).cpu())
    torch.save((found, recordings(models[0])), f'{folder}/{rank}')
    torch.distributed.destroy_process_group()


@needs_cuda
def test_two_processes_average_their_replayed_gradients(tmp_path):
    torch.multiprocessing.spawn(_gradients_under_ddp, (tmp_path,), 2)
    ((replayed, plain), count), (other, _) = (torch.load(tmp_path / rank) for rank in '01')
    assert count == 1 and torch.equal(replayed, other[0])
    assert (replayed - plain).norm() < 0.01 * plain.norm()


def test_past_the_limit_new_kinds_of_input_run_in_python(monkeypatch):
    monkeypatch.setattr(graphs, 'MOST_RECORDINGS', 1)
    model, plain = twins()
    for images in (WIDE, TALL, WIDE_TOO):
        assert_same_detections(model, plain, images)
    assert recordings(model) == 1


def test_threads_and_inference_mode_get_their_own_results():
    model = twins()[0].eval()
    data, alone = [batch(*images) for images in (WIDE, WIDE_TOO, TALL, WIDE)], copy.deepcopy(model)
    expected, found = [[detections(alone, own)] * 3 for own in data], [[] for _ in data]

    def work(index):
        with torch.inference_mode(index % 2 == 0):
            found[index] += [detections(model, data[index]) for _ in range(3)]

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert_close(found, expected, rtol=0, atol=0)


@needs_cuda
@pytest.mark.parametrize('kind', KINDS)
def test_replays_equal_stock(kind, monkeypatch):
    sample_in_order(monkeypatch)
    model, stock = (each.cuda() for each in pair(kind, {'data_preprocessor.pad_size_divisor': 32}))
    images = (96, 128, 3, 1), (70, 90, 0, 1), (120, 60, 1000, 0)
    assert_same_step(accelerate(model), stock, images)
    assert_same_detections(model, stock, images)
    assert recordings(model) == 2


@needs_cuda
def test_mmdetections_path_gets_its_labels_on_the_gpu(monkeypatch):
    sample_in_order(monkeypatch)
    unserved = {'roi_head.bbox_head.bbox_coder.add_ctr_clamp': True}
    model, stock = (each.cuda() for each in pair('stock fpn', unserved))
    assert_same_step(model, stock, WIDE)
    assert_same_detections(model, stock, WIDE)
    assert recordings(model) == 0


@needs_cuda
def test_graphs_do_not_keep_their_model_alive():
    model, plain = twins()
    assert_same_step(model, plain, TALL)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


@needs_cuda
@pytest.mark.parametrize('amp', [False, True])
def test_steps_update_weights_and_statistics_as_in_python(amp):
    learning_norms = {'backbone': dict(norm_eval=False, frozen_stages=-1)}
    models, data = twins('regionlets, soft-nms', learning_norms), [batch(*images) for images in (WIDE, TALL, WIDE_TOO)]
    start, ends = copy.deepcopy(models[0].state_dict()), []
    for model in models:
        torch.manual_seed(1)
        kind = dict(type='AmpOptimWrapper', loss_scale=dict(init_scale=128.0)) if amp else dict(type='OptimWrapper')
        optimizer = build_optim_wrapper(model, dict(kind, optimizer=dict(type='SGD', lr=1e-5, fused=True)))
        for own in data:
            model.train_step(copy.deepcopy(own), optimizer)
        ends.append(model.state_dict())
    assert ends[0]['backbone.bn1.num_batches_tracked'] == 3 and recordings(models[0]) == 2
    for name in ('backbone.bn1.running_mean', 'rpn_head.rpn_cls.weight'):
        moves = [end[name] - start[name] for end in ends]
        assert (moves[0] - moves[1]).norm() < 0.03 * moves[1].norm(), name


@needs_cuda
def test_a_replayed_step_launches_nothing_that_waits_and_repeats_bit_for_bit():
    torch.use_deterministic_algorithms(True)
    (model, _), results = twins('regionlets, soft-nms'), []
    data = prepared(model, batch(*WIDE))
    for mode in ('default', 'error', 'error'):
        torch.manual_seed(1)
        torch.cuda.set_sync_debug_mode(mode)
        try:
            total = model.parse_losses(model(**data, mode='loss'))[0]
            results.append(torch.autograd.grad(total, [each for each in model.parameters() if each.requires_grad]))
        finally:
            torch.cuda.set_sync_debug_mode('default')
    assert_close(results[1], results[0], rtol=0, atol=0)
    assert recordings(model) == 1
