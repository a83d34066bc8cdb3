"""Replays against stock ResNets. Without a GPU, a stand-in for CUDA graphs tests all but the recording itself."""

import copy
import gc
import weakref

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from mmdet_regionlets.models import acceleration, replay

from ..support import build, shake

DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
needs_gpu = pytest.mark.skipif(DEVICE != 'cuda', reason='no GPU')


def rerunning(work):
    results = [each.detach() for each in work()]

    def again():
        with torch.enable_grad():
            for result, new in zip(results, work(), strict=True):
                result.data.copy_(new.detach())
        return results

    return again


@pytest.fixture(autouse=True)
def replays(monkeypatch):
    """The shapes of the inputs that were replayed."""
    if DEVICE == 'cpu':
        monkeypatch.setattr(acceleration, 'can_replay', lambda x: True)
        monkeypatch.setattr(replay, '_Recorder', lambda: rerunning)
    monkeypatch.setattr(replay, '_has_room', lambda: True)
    shapes, stock = [], replay._Passes.outputs
    monkeypatch.setattr(replay._Passes, 'outputs', lambda self, x: shapes.append(x.shape) or stock(self, x))
    return shapes


def pair(dtype=torch.float64, **settings):
    settings = dict(depth=18, base_channels=8, num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1)) | settings
    stock = shake(build(type='ResNet', out_indices=(0, 1, 2), frozen_stages=1, **settings)).to(DEVICE, dtype)
    stock.train()
    return acceleration.accelerate(copy.deepcopy(stock)), stock


def image(width=24, dtype=torch.float64):
    return torch.randn(1, 3, 20, width, dtype=dtype, device=DEVICE)


def loss(outs):
    return sum(out.square().mean() for out in outs)


def warm(model, x):
    for _ in range(3):
        model(x)


def assert_same_gradients(ours, stock):
    assert_close(*([each.grad for each in model.parameters()] for model in (ours, stock)))


def test_training_on_mixed_sizes_with_validation_follows_the_stock_model(replays):
    models = pair()
    optimizers = [torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, fused=True) for model in models]
    for step in range(12):
        x, results = image([24, 40, 24, 41 + step][step % 4]), []
        for model, optimizer in zip(models, optimizers, strict=True):
            model.train()
            loss(outs := model(x)).backward()
            if step % 3:  # Else the gradients add up.
                optimizer.step()
                optimizer.zero_grad()
            model.eval()
            with torch.no_grad():
                results.append((outs, [out.requires_grad for out in outs], model(x)))
        assert_close(*results)
    assert_close(*(model.state_dict() for model in models))
    assert len(replays) == 2 * (4 + 1)


def test_results_outlive_later_calls_and_two_passes_share_one_backward(replays):
    ours, stock = pair()
    warm(ours, image())
    inputs = image(), image()
    outs = [[model(x) for x in inputs] for model in (ours, stock)]
    assert_close(*outs)
    for first, second in outs:
        (loss(first) + loss(second)).backward(retain_graph=True)
        loss(second).backward()
    assert_same_gradients(ours, stock)
    assert len(replays) == 3


@pytest.mark.parametrize('used', [1, 2])
def test_an_unused_output_gives_no_gradient(used):
    (ours, stock), x = pair(), image()
    warm(ours, x)
    for model in (ours, stock):
        loss(model(x)).backward()
        model.zero_grad()
        model(x)[used].sum().backward()
    assert_same_gradients(ours, stock)


def test_a_gradient_of_a_gradient():
    (ours, stock), x = pair(), image()
    warm(ours, x)
    for model in (ours, stock):
        loss(torch.autograd.grad(loss(model(x)), model.layer3[0].conv1.weight, create_graph=True)).backward()
    assert_same_gradients(ours, stock)


@pytest.mark.parametrize(
    'change',
    [
        lambda model: model.layer2[0].conv1.weight.data.mul_(2),
        lambda model: model.bn1.running_mean.add_(1),
        lambda model: setattr(model.conv1, 'weight', torch.nn.Parameter(-model.conv1.weight)),
        lambda model: setattr(model.conv1, 'stride', (1, 1)),
        lambda model: setattr(model.layer3[1], 'relu', torch.nn.Tanh()),
        lambda model: model.layer1.register_forward_hook(lambda module, inputs, out: -out),
        lambda model: model.layer2[0].bn1.train(),
    ],
)
@torch.no_grad()
def test_a_change_to_the_model_shows_at_once(change, replays):
    (ours, stock), x = pair(), image()
    warm(ours, x)
    before = ours(x)[-1]
    change(ours), change(stock)
    assert_close(ours(x), stock(x))
    assert len(replays) >= 2 and not torch.equal(before, ours(x)[-1])


def test_no_graph_without_room(replays, monkeypatch):
    monkeypatch.setattr(replay, '_has_room', lambda: False)
    warm(pair()[0], image())
    assert not replays


@needs_gpu
@pytest.mark.parametrize('dtype', [None, torch.float16, torch.bfloat16])
def test_a_replay_gives_the_same_bits(dtype, replays):
    torch.use_deterministic_algorithms(True)
    (ours, _), x, results = pair(torch.float32, depth=50), image(dtype=torch.float32), []
    for _ in range(4):
        with torch.autocast('cuda', dtype, enabled=dtype is not None):
            outs = ours(x)
        results.append((outs, torch.autograd.grad(loss(outs), [p for p in ours.parameters() if p.requires_grad])))
    assert_close(results[3], results[0], atol=0, rtol=0)
    assert len(replays) == 2


@needs_gpu
def test_checkpointing_and_inference_mode():
    (ours, stock), x = pair(), image()
    warm(ours, x)
    for model in (ours, stock):
        loss(checkpoint(model, x, use_reentrant=False)).backward()
    assert_same_gradients(ours, stock)
    for mode in (torch.inference_mode, torch.no_grad):
        with mode():
            warm(ours, x)
            assert_close(ours(x), stock(x))


@needs_gpu
def test_under_ddp(replays, tmp_path):
    ours, stock = pair()
    torch.distributed.init_process_group('nccl', f'file://{tmp_path}/store', rank=0, world_size=1)
    try:
        wrapped = torch.nn.parallel.DistributedDataParallel(ours, broadcast_buffers=False)
        for x in [image() for _ in range(5)]:
            loss(wrapped(x)).backward(), loss(stock(x)).backward()
    finally:
        torch.distributed.destroy_process_group()
    assert_same_gradients(ours, stock)
    assert len(replays) == 3


@needs_gpu
def test_graphs_go_with_their_model():
    model = pair()[0]
    warm(model, image())
    graphs = weakref.ref(replay._recorded[model])
    del model
    gc.collect()
    assert graphs() is None
