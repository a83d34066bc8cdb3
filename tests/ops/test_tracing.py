"""What lets the operators run under ``torch.compile``, and on a GPU without waiting for it."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mmdet_regionlets import ops

from .cases import NAMES, leaf, operators, random_rois
from .marks import DEVICES


class Recorder(TorchDispatchMode):
    """Keeps the calls of the package's own operators, and of copies that would make a GPU wait."""

    def __init__(self):
        super().__init__()
        self.own, self.blocking = [], []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        if function.namespace == 'mmdet_regionlets':
            self.own.append((function, args))
        if (
            function is torch.ops.aten._to_copy.default
            and out.device != args[0].device
            and not kwargs.get('non_blocking')
        ):
            self.blocking.append(args[0].shape)
        return out


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('name', NAMES)
def test_compiles_without_a_graph_break(name, device):
    batch = leaf(2, 6, 7, 20, device=device)
    function, others = operators(batch)[name]
    backend = 'inductor' if device == 'cuda' else 'aot_eager'  # On a CPU, inductor needs a compiler.
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    inputs = [batch, *others]
    for _ in range(2):
        out, expected = compiled(), function()
        torch.testing.assert_close(out, expected)
        torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), inputs) for each in (out, expected)))


@pytest.mark.parametrize('device', DEVICES)
def test_nms_compiles_without_a_graph_break(device):
    def both(boxes, scores):
        return ops.nms(boxes, scores, 0.5), *ops.soft_nms(boxes, scores, 0.3, 0.5, 0.1, 'linear')

    inputs = random_rois(30, 1, 20, 12)[:, 1:].to(device), torch.rand(30).to(device)
    torch.testing.assert_close(torch.compile(both, fullgraph=True, backend='aot_eager')(*inputs), both(*inputs))


@pytest.mark.parametrize('device', DEVICES)
def test_opcheck_on_every_operator_as_it_is_called(device):
    batch, boxes = leaf(2, 6, 7, 20, device=device, dtype=torch.bfloat16), random_rois(9, 1, 9, 9)[:, 1:].to(device)
    with Recorder() as recorder:
        for name in ('regionlets', 'bank'):
            operators(batch)[name][0]().sum().backward()
        ops.nms(boxes, boxes[:, 0], 0.5), ops.soft_nms(boxes, boxes[:, 0], 0.3, 0.5, 0.1, 'linear')
    assert_opcheck_passes(recorder.own, 6)


def test_opcheck_on_the_operators_that_only_triton_has(monkeypatch):
    pytest.importorskip('triton')
    monkeypatch.setitem(ops.backends.BACKENDS, 'cpu', 'cuda')
    batch = leaf(2, 6, 7, 20, device='cuda' if torch.cuda.is_available() else 'cpu', dtype=torch.bfloat16)
    with Recorder() as recorder:
        operators(batch)['position-sensitive'][0]().sum().backward()
    assert_opcheck_passes(recorder.own, 2)


def assert_opcheck_passes(calls, count):
    assert len({function for function, _ in calls}) == count
    for function, args in calls:
        args = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, args)
        assert set(torch.library.opcheck(function, args).values()) == {'SUCCESS'}


@pytest.mark.parametrize('name', NAMES)
def test_no_value_is_read_back_from_the_device(name):
    """A meta tensor has no values, so reading one fails."""
    pytest.importorskip('triton')
    batch = leaf(2, 6, 7, 20, device='meta', dtype=torch.float32)
    function, _ = operators(batch)[name]
    with Recorder() as recorder:
        function().sum().backward()
    assert len(recorder.own) == 2 and not recorder.blocking and batch.grad.shape == batch.shape
