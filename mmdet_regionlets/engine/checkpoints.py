"""Reading and writing checkpoints without running anything that they hold."""

import pickle
import re
from collections import Counter, OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.runner import CheckpointLoader

from ..annotations.files import is_image
from ..errors import UserError
from ..paths import StrPath, replacing
from ..zoo.weights import find_weights
from .slim_weights import completed, references

FORMAT = 2  # Format 2 adds the plan to `meta`; see format1.py.
SLIM_FORMAT = 3  # Format 2, with references to the Hub in place of some tensors; see slim_weights.py.


class DamagedCheckpoint(UserError):
    """The file is cut short, or is no checkpoint."""


class _Skipped:
    """Takes the place of the log history in checkpoints of mmengine's own runner."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _allowed() -> list[Any]:
    makers: list[Any] = [example.__reduce__()[0] for example in (np.zeros(1), np.float64(0))]
    history = 'mmengine.logging.history_buffer.HistoryBuffer'
    skipped = [
        history,
        'builtins.getattr',
        '__builtin__.getattr',
        *(f'{history}.{n}' for n in ('min', 'max', 'current', 'mean')),
    ]
    return [
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in '?bBhHiIlLqQefd'},
        *((maker, f'numpy.{module}.multiarray.{maker.__name__}') for maker in makers for module in ('core', '_core')),
        *((_Skipped, name) for name in skipped),
        (OrderedDict, 'mmengine.config.config.ConfigDict'),
    ]


def _refuse_other_kinds(name: str) -> None:
    """A file that users give in place of weights is not damaged, and holds no hidden code."""
    if name.endswith('.py'):
        raise UserError(f'{name} is a config, not weights; give a run folder, a weights file or a zoo name')
    if name.endswith('.onnx'):
        raise UserError(f'{name} is for ONNX Runtime; give the weights that it was exported from')
    if is_image(name):
        raise UserError(f'{name} is an image, not weights; name the weights first')


def read_checkpoint(source: StrPath) -> dict[str, Any]:
    """A file, a zoo name, a URL or ``hf://``. The result always has ``state_dict`` and ``meta``."""
    name = str(source)
    if '://' not in name and not Path(name).expanduser().is_file():
        name = str(find_weights(name))
    try:
        with torch.serialization.safe_globals(_allowed()):
            if name.startswith('hf://'):
                content = CheckpointLoader.load_checkpoint(name)
            elif name.startswith(('http://', 'https://')):
                content = torch.hub.load_state_dict_from_url(name, map_location='cpu', weights_only=True)
            else:
                content = torch.load(Path(name).expanduser(), map_location='cpu', weights_only=True)
    except FileNotFoundError as error:
        raise UserError(f'the weights {name} do not exist') from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, OSError) as error:
        _refuse_other_kinds(name)
        if call := re.search(r'GLOBAL (\S+)', str(error)):
            raise UserError(f'{name} would run code when loaded ({call[1]}), and is refused') from error
        raise DamagedCheckpoint(f'{name} is not a whole PyTorch checkpoint; copy or download it again') from error
    if not isinstance(content, dict) or 'state_dict' not in content:
        content = {'state_dict': content}
    if not isinstance(content.get('meta'), dict):
        content['meta'] = {}
    if content['meta'].get('regionlets_format', FORMAT) not in range(SLIM_FORMAT + 1):
        raise UserError(f'{name} comes from a later release of mmdet-regionlets; upgrade')
    state = content['state_dict']
    if not isinstance(state, dict) or not any(isinstance(value, torch.Tensor) for value in state.values()):
        raise UserError(f"{name} holds no weights; they must be the file's whole content, or its 'state_dict'")
    return content


def stored_classes(content: dict[str, Any]) -> list[str]:
    """The classes that a checkpoint names, which may be none."""
    about = content['meta'].get('dataset_meta')
    classes = about.get('classes') if isinstance(about, dict) else None
    return [*map(str, classes)] if isinstance(classes, list | tuple) else []


def plain(value: Any) -> Any:
    """``value`` in types that ``torch.load(weights_only=True)`` accepts."""
    if isinstance(value, dict) and not isinstance(value, Counter):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def write_checkpoint(content: dict[str, Any], path: StrPath) -> None:
    number = SLIM_FORMAT if references(content['state_dict']) else FORMAT
    with replacing(path) as partial, partial.open('wb') as file:  # Given a name, torch would store it.
        try:
            torch.save({**content, 'meta': {**plain(content['meta']), 'regionlets_format': number}}, file)
        except RuntimeError as error:  # After a failed write, torch fails again as it closes its archive.
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None


def load_weights(model: torch.nn.Module, content: dict[str, Any], source: StrPath) -> None:
    """Load every tensor, or raise."""
    state = completed(content['state_dict'], model)
    stored = {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}
    own = model.state_dict()
    for name in {**own, **stored}:
        shapes = [tuple(state[name].shape) if name in state else 'absent' for state in (stored, own)]
        if shapes[0] != shapes[1] and not name.endswith('num_batches_tracked'):
            raise UserError(
                f'{source} does not fit this model: {name} is {shapes[0]} in the file and {shapes[1]} in the model; '
                'use the config and the classes that it was trained with'
            )
    model.load_state_dict(stored, strict=False)
