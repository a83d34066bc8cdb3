"""CUDA graphs of a model's passes. Python takes longer to launch a detector's kernels than a GPU to run them.

A pass is recorded once for each kind of input, and from then on replayed: the same kernels, on the weights where they
lie. To autograd a replayed pass is one function of the weights, so optimizers, loss scaling and DDP work as ever.

All graphs of a model share their memory. Results are therefore copied out at once, and only the latest forward pass can
replay its backward one. Any other computes its forward pass again, with the random numbers that it had.
"""

import functools
import logging
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from mmengine.logging import print_log
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ..ops import backends
from .snapshot import HOOKED, Snapshot

MOST_RECORDINGS = 256  # Of one model. Past it, new kinds of input run in Python.
_ROOM = 2.5  # Free memory that a recording needs, in peaks so far: its own, that of a step in Python, and slack.
_KEPT_STATES = 2  # Beside the present one.
_lock = threading.RLock()

Tensors = Sequence[Tensor]
Work = Callable[[Tensors], Tensors]


def is_ordinary(tensor: Tensor) -> bool:
    """Whether a pass on this tensor runs on the default CUDA stream, with nothing watching single operations."""
    return (
        backends.is_eager(tensor)
        and tensor.is_cuda
        and backends.backend(tensor) == 'cuda'
        and torch.cuda.current_stream(tensor.device) == torch.cuda.default_stream(tensor.device)
        and not (torch.is_anomaly_enabled() or nn.modules.module._has_any_global_hook())
        and torch._C._autograd._top_saved_tensors_default_hooks(True) is None
    )


def _modes() -> tuple:
    """The global settings that choose kernels."""
    cudnn: Any = torch.backends.cudnn
    precisions = cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision
    return cudnn.enabled, cudnn.deterministic, torch.are_deterministic_algorithms_enabled(), precisions


def _autocast(device: torch.device) -> tuple[str, torch.dtype, bool, bool]:
    """The arguments of the present ``torch.autocast``, less its cache: a graph must cast the weights itself."""
    return device.type, torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type), False


class _Device:
    """What recording needs from CUDA."""

    def __init__(self) -> None:
        self.pool = torch.cuda.graph_pool_handle()
        self.graphs: list[torch.cuda.CUDAGraph] = []  # The pool ends with its last graph, so one is kept.

    def has_room(self) -> bool:
        needed = _ROOM * torch.cuda.max_memory_allocated()
        if torch.cuda.mem_get_info()[0] < needed:
            torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0] >= needed

    def record(self, work: Callable[[], Tensors]) -> Callable[[], Tensors]:
        """``work`` as a graph, which writes to the same tensors each time."""
        graph = torch.cuda.CUDAGraph()
        (stream := _side_stream(torch.cuda.current_device())).wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            graph.capture_begin(self.pool, capture_error_mode='relaxed')  # A loader's thread may pin memory.
            try:
                results = [each.detach() for each in work()]
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(stream)
        self.graphs = self.graphs or [graph]

        def replay() -> Tensors:
            graph.replay()
            return results

        return replay

    random_state = staticmethod(torch.cuda.get_rng_state)
    set_random_state = staticmethod(torch.cuda.set_rng_state)


@functools.cache
def _side_stream(device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class _Around(nn.Module):
    """Lets ``functional_call`` run any work with other tensors in a model's places."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Work, inputs: Tensors) -> Tensors:
        return work(inputs)


def _run_with(model: nn.Module, tensors: dict[str, Tensor], work: Work, inputs: Tensors) -> Tensors:
    named = {f'model.{name}': each for name, each in tensors.items()}
    return torch.func.functional_call(_Around(model), named, (work, inputs))


def _spare_buffers(model: nn.Module) -> dict[str, Tensor]:
    """Copies of the statistics that a pass would update, for passes that must leave no trace."""
    training = ((name, each) for name, each in model.named_modules() if each.training)
    return {key: buffer.clone() for name, each in training for key, buffer in each.named_buffers(name, recurse=False)}


def _leaves(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights as new leaves. A leaf is tied to the stream of its first use, and a recording has its own."""
    return {name: each.detach().requires_grad_() for name, each in weights.items()}


def _gradients(out: Tensor, grad: Tensor, weights: dict[str, Tensor], create_graph: bool = False) -> tuple:
    with torch.autocast(out.device.type, enabled=False):
        return torch.autograd.grad(out, [*weights.values()], grad, allow_unused=True, create_graph=create_graph)


class _Recording:
    """A pass on one kind of input. With weights that learn, its result is one tensor, and it has a backward pass."""

    def __init__(self, owner: '_Replayer', model: nn.Module, work: Work, inputs: Tensors, weights: dict) -> None:
        self.inputs = owner.slots(inputs)
        self.weights: dict[str, Tensor] = weights
        self.form: Any = None  # How the results nest.
        leaves, outs = _leaves(weights), list[Tensor]()

        def forward() -> Tensors:
            outs[:] = _run_with(model, leaves, work, self.inputs)
            return outs

        def backward() -> Tensors:
            torch._foreach_copy_(gradients, [*_gradients(outs[0], self.grad, leaves)])
            return gradients

        self.forward = owner.device.record(forward)
        if weights:
            self.grad, gradients = torch.zeros_like(outs[0]), owner.gradient_slots(weights)
            self.backward = owner.device.record(backward)

    def outputs(self, inputs: Tensors) -> list[Tensor]:
        for slot, given in zip(self.inputs, inputs, strict=True):
            slot.copy_(given)
        return [each.clone() for each in self.forward()]


class _Replayer:
    """All that is recorded for one model, to which it holds no reference."""

    def __init__(self) -> None:
        self.device, self.count = _Device(), 0
        self.latest: object = None
        self._states: list[tuple[Snapshot, dict[Hashable, _Recording | None]]] = []
        self._reported: set[str] = set()
        self._inputs: dict[tuple[int, torch.dtype], Tensor] = {}
        self._gradients: dict[tuple, Tensor] = {}

    def slots(self, inputs: Tensors) -> list[Tensor]:
        """Where a graph reads these inputs. The graphs share that memory too."""
        slots = []
        for place, given in enumerate(inputs):
            memory = self._inputs.get((place, given.dtype))
            if memory is None or len(memory) < given.numel():
                memory = self._inputs[place, given.dtype] = given.new_zeros(2 * given.numel())
            slots.append(memory.as_strided(given.shape, torch.empty_like(given, device='meta').stride()).copy_(given))
        return slots

    def gradient_slots(self, weights: dict[str, Tensor]) -> list[Tensor]:
        keys = {(name, each.shape, each.stride(), each.dtype): each for name, each in weights.items()}
        self._gradients.update(
            {key: torch.empty_like(each) for key, each in keys.items() if key not in self._gradients}
        )
        return [self._gradients[key] for key in keys]

    def recording(
        self, model: nn.Module, parts: list[str], work: Work, inputs: Tensors, key: Hashable
    ) -> _Recording | None:
        snapshot, recordings = self.state(model, parts)
        if key not in recordings and not snapshot.obstacle and self.count < MOST_RECORDINGS:
            self.count += 1
            weights = snapshot.weights if torch.is_grad_enabled() else {}
            with (
                torch.inference_mode(False),
                torch.set_grad_enabled(bool(weights)),
                torch.autocast(*_autocast(inputs[0].device)),
                backends.recording(),
            ):
                used = self._rehearse(model, work, inputs, weights)
                recordings[key] = _Recording(self, model, work, inputs, used) if self.device.has_room() else None
        return recordings.get(key)

    def state(self, model: nn.Module, parts: list[str]) -> tuple[Snapshot, dict[Hashable, _Recording | None]]:
        """The model as it is now, with its recordings. It may return to an earlier state, as after a validation."""
        current = next((state for state in self._states if state[0].is_current()), None)
        if current is None:
            current = (snapshot := Snapshot(model, parts)), {}
            self._states = [state for state in self._states if state[1] and state[0].has_its_tensors()][:_KEPT_STATES]
            if snapshot.obstacle and snapshot.obstacle not in self._reported:
                self._reported.add(snapshot.obstacle)
                level = logging.INFO if snapshot.obstacle.endswith(HOOKED) else logging.WARNING
                print_log(f'The detector runs without CUDA graphs, as {snapshot.obstacle}', 'current', level)
        self._states = [current, *(state for state in self._states if state is not current)]
        return current

    def _rehearse(self, model: nn.Module, work: Work, inputs: Tensors, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """The weights that the pass uses. Running it also lets cuDNN and Triton prepare, which no recording can."""
        self.latest, random, leaves = None, self.device.random_state(), _leaves(weights)
        out = _run_with(model, {**leaves, **_spare_buffers(model)}, work, self.slots(inputs))[0]
        self.device.set_random_state(random)
        if not out.requires_grad:
            return {}
        gradients = _gradients(out, torch.ones_like(out), leaves)
        return {name: weights[name] for name, each in zip(leaves, gradients, strict=True) if each is not None}


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, owner: _Replayer, recording: _Recording, again: tuple, *weights: Tensor) -> Tensor:
        """``again`` is the model, the work and its inputs."""
        ctx.owner, ctx.recording, ctx.again, ctx.turn = owner, recording, again, owner.latest
        ctx.random, ctx.autocast = owner.device.random_state(), _autocast(weights[0].device)
        ctx.save_for_backward(*weights)
        return recording.outputs(again[2])[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        owner, recording, weights, differentiable = ctx.owner, ctx.recording, ctx.saved_tensors, torch.is_grad_enabled()
        with _lock:
            if owner.latest is ctx.turn and not differentiable:
                owner.latest = None
                recording.grad.copy_(grad)
                return None, None, None, *torch._foreach_mul(recording.backward(), 1)
        (model, work, inputs), random = ctx.again, owner.device.random_state()
        owner.device.set_random_state(ctx.random)
        with torch.enable_grad(), torch.autocast(*ctx.autocast):
            views = {name: each.view_as(each) for name, each in zip(recording.weights, weights, strict=True)}
            (out,) = _run_with(model, {**views, **_spare_buffers(model)}, work, inputs)
        owner.device.set_random_state(random)
        return None, None, None, *_gradients(out, grad, views, differentiable)


# Outside the models, so that copies and pickles lack them.
_replayers: weakref.WeakKeyDictionary[nn.Module, _Replayer] = weakref.WeakKeyDictionary()


def forget(model: nn.Module) -> None:
    """Free the model's graphs, and the weights that they hold."""
    _replayers.pop(model, None)


def _replayer_of(model: nn.Module) -> _Replayer:
    return _replayers.get(model) or _replayers.setdefault(model, _Replayer())


def has_obstacle(model: nn.Module, parts: list[str]) -> bool:
    """Whether something in these submodules keeps every pass from being replayed."""
    with _lock:
        return _replayer_of(model).state(model, parts)[0].obstacle is not None


def replayed(
    model: nn.Module, parts: list[str], function: Callable[..., Any], arguments: tuple, settings: Hashable
) -> Any:
    """``function(*arguments)``, from a graph where that gives the same result.

    Args:
        parts: The names of the model's submodules that ``function`` calls.
        function: Gives a tuple of tensors or, where gradients are enabled, a dict of scalars.
        arguments: Tensors and Nones, in any nest of tuples.
        settings: All else that its kernels depend on.
    """
    nested, layout = pytree.tree_flatten(arguments)
    inputs, learning = [each for each in nested if each is not None], torch.is_grad_enabled()
    if not is_ordinary(inputs[0]) or any(each.requires_grad or each.device != inputs[0].device for each in inputs):
        return function(*arguments)
    forms: list[Any] = []

    def work(tensors: Tensors) -> Tensors:
        given = iter(tensors)
        result = function(*pytree.tree_unflatten([None if each is None else next(given) for each in nested], layout))
        outs, form = pytree.tree_flatten(result)
        forms.append(form)
        return [torch.stack(outs)] if learning else outs

    kinds = tuple(None if each is None else (each.shape, each.dtype) for each in nested)
    key = kinds, learning, _autocast(inputs[0].device), _modes(), settings
    with _lock, torch.cuda.device_of(inputs[0]):
        owner = _replayer_of(model)
        if (recording := owner.recording(model, parts, work, inputs, key)) is not None:
            recording.form, owner.latest = forms[0] if forms else recording.form, object()
            if recording.weights:
                outs = [_Replay.apply(owner, recording, (model, work, inputs), *recording.weights.values())]
            else:
                outs = recording.outputs(inputs)
            return pytree.tree_unflatten(outs[0].unbind() if learning else outs, recording.form)
    return function(*arguments)
