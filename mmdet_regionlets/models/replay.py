"""CUDA graphs of a trunk's passes. On a few images, Python takes longer to launch its kernels than a GPU to run them.

A kind of input that recurs is recorded, and from then on replayed: the same kernels, on the weights where they lie. All
graphs of a module share their memory, so results are copied out at once, and only the latest forward pass can replay
its backward one. Any other computes its forward pass again.
"""

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_SIGHTINGS, _MOST_GRAPHS = 3, 64
Tensors = Sequence[Tensor]


def can_replay(x: Tensor) -> bool:
    """Whether this is an ordinary call: on one thread and stream, with nothing that watches single operations."""
    return (
        x.is_cuda
        and x.device.index == torch.cuda.current_device()
        and threading.current_thread() is threading.main_thread()
        and torch.cuda.current_stream() == torch.cuda.default_stream()
        and not (x.requires_grad or torch.is_anomaly_enabled() or nn.modules.module._has_any_global_hook())
        and torch._C._autograd._top_saved_tensors_default_hooks(True) is None
    )


def _has_room() -> bool:
    """Graphs keep their memory beside that of other steps, so a run that may need it gets none."""
    return torch.cuda.mem_get_info()[0] > 2 * torch.cuda.memory_reserved()


class _Recorder:
    def __init__(self) -> None:
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def __call__(self, work: Callable[[], Tensors]) -> Callable[[], Tensors]:
        """``work`` as a graph, which writes to the same tensors each time."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self.stream):
            graph.capture_begin(self.pool, capture_error_mode='relaxed')  # A loader's thread may pin memory.
            try:
                results = [each.detach() for each in work()]
            finally:
                graph.capture_end()

        def replay() -> Tensors:
            graph.replay()
            return results

        return replay


def _plain(module: nn.Module, x: Tensor, weights: dict[str, Tensor]) -> Tensors:
    return torch.func.functional_call(module, weights, (x,), dict(replay=False))


def _gradients(outs: Tensors, grads: Sequence[Tensor | None], weights: dict[str, Tensor], **options: bool) -> Tensors:
    used = [(out, grad) for out, grad in zip(outs, grads, strict=True) if out.requires_grad and grad is not None]
    return torch.autograd.grad([out for out, _ in used], [*weights.values()], [grad for _, grad in used], **options)


class _Graphs:
    """All that is recorded for one state of a module, to which it holds no reference."""

    def __init__(self, module: nn.Module, state: list) -> None:
        self.state, self.record = state, _Recorder()
        self.latest: object = None
        self.held = [each.detach() for each in (*module.parameters(), *module.buffers())]  # So no address is reused.
        self.weights = {name: each for name, each in module.named_parameters() if each.requires_grad}
        self.gradients: list[Tensor] = []
        self.sightings: Counter[tuple] = Counter()
        self.passes: dict[tuple, _Passes] = {}


class _Passes:
    """The graphs for one kind of input."""

    def __init__(self, module: nn.Module, x: Tensor, graphs: _Graphs, learning: bool) -> None:
        # Leaves of their own: the parameters' may be tied to the default stream, which a recording must not touch.
        weights = {name: each.detach().requires_grad_() for name, each in graphs.weights.items() if learning}
        given = x.clone()
        outs: list[Tensor] = []

        def forward() -> Tensors:
            outs[:] = _plain(module, given, weights)
            return outs

        def backward() -> Tensors:
            with torch.autocast(x.device.type, enabled=False):
                torch._foreach_copy_(gradients, [*_gradients(outs, grads, weights)])
            return gradients

        self.learned = [out.requires_grad for out in forward()]  # cuDNN picks its kernels outside a recording.
        grads = [torch.zeros_like(out) for out in outs if learning]
        if learning:
            gradients = graphs.gradients = graphs.gradients or [*map(torch.empty_like, weights.values())]
            backward()
        # New leaves again, as those above are now tied to that stream.
        weights = {name: each.detach().requires_grad_() for name, each in weights.items()}
        self.x, self.grads, self.forward = given, grads, graphs.record(forward)
        if learning:
            self.backward = graphs.record(backward)

    def outputs(self, x: Tensor) -> tuple[Tensor, ...]:
        self.x.copy_(x)
        return tuple(out.clone() for out in self.forward())


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, module: nn.Module, graphs: _Graphs, passes: _Passes, x: Tensor, *weights: Tensor) -> Tensors:
        ctx.module, ctx.graphs, ctx.passes, ctx.turn, ctx.autocast = module, graphs, passes, graphs.latest, _autocast(x)
        ctx.save_for_backward(x, *weights)
        ctx.set_materialize_grads(False)
        outs = passes.outputs(x)
        ctx.mark_non_differentiable(*(out for out, learned in zip(outs, passes.learned, strict=True) if not learned))
        return outs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple:
        (x, *weights), graphs, again = ctx.saved_tensors, ctx.graphs, torch.is_grad_enabled()
        if graphs.latest is ctx.turn and grads[-1] is not None and not again:
            graphs.latest = None
            for given, grad in zip(ctx.passes.grads, grads, strict=True):
                given.zero_() if grad is None else given.copy_(grad)
            return None, None, None, None, *torch._foreach_mul(ctx.passes.backward(), 1)
        with torch.enable_grad(), torch.autocast(x.device.type, *ctx.autocast):
            views = {name: each.view_as(each) for name, each in zip(graphs.weights, weights, strict=True)}
            outs = _plain(ctx.module, x, views)
        return None, None, None, None, *_gradients(outs, grads, views, allow_unused=True, create_graph=again)


def _autocast(x: Tensor) -> tuple[torch.dtype, bool]:
    return torch.get_autocast_dtype(x.device.type), torch.is_autocast_enabled(x.device.type)


# Outside the modules, so that copies and pickles lack them.
_recorded: weakref.WeakKeyDictionary[nn.Module, _Graphs] = weakref.WeakKeyDictionary()


def replayed(module: nn.Module, x: Tensor, state: list) -> Tensors:
    """``module(x, replay=False)``, a tuple whose last tensor depends on every weight.

    ``state`` must differ whenever the module would launch other kernels, or read other addresses.
    """
    if (graphs := _recorded.get(module)) is None or graphs.state != state:
        graphs = _recorded[module] = _Graphs(module, state)
    cudnn: Any = torch.backends.cudnn
    learning = torch.is_grad_enabled() and bool(graphs.weights)
    modes = cudnn.enabled, cudnn.deterministic, cudnn.conv.fp32_precision, torch.are_deterministic_algorithms_enabled()
    key = x.shape, x.stride(), x.dtype, learning, torch.is_inference_mode_enabled(), _autocast(x), modes
    if key not in graphs.passes:
        graphs.sightings[key] += 1
        if graphs.sightings[key] != _SIGHTINGS or len(graphs.passes) == _MOST_GRAPHS or not _has_room():
            return module.forward(x, replay=False)
        graphs.passes[key] = _Passes(module, x, graphs, learning)
    graphs.latest, passes = object(), graphs.passes[key]
    return _Replay.apply(module, graphs, passes, x, *graphs.weights.values()) if learning else passes.outputs(x)
