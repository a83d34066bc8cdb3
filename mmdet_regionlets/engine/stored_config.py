"""The config inside a checkpoint, read as data.

mmengine would execute its text. Even as data it can name any callable as a ``type``, or a file that
is then unpickled, so only what testing needs is taken, and that is checked.
"""

import ast
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mmdet import registry
from mmengine.config import Config

from .. import run_folder
from ..errors import UserError
from ..paths import StrPath
from .config_tree import FOLDER_DATASET, dicts, is_path_setting, leaves, lookup, map_strings

UNREADABLE = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)

_TAKEN = ('model', 'test_dataloader', 'test_evaluator', 'data_root', 'data_fingerprint', 'channels_last', 'fuse_layers')
_REGISTRIES = ('MODELS', 'TASK_UTILS', 'TRANSFORMS', 'DATASETS', 'DATA_SAMPLERS', 'METRICS')
_TRAINING_REGISTRIES = ('HOOKS', 'LOOPS', 'OPTIMIZERS', 'OPTIM_WRAPPERS', 'PARAM_SCHEDULERS', 'VISBACKENDS')
_UNREGISTERED = {'nms', 'soft_nms', 'RoIAlign', 'RoIPool', 'DeformRoIPoolPack', 'ModulatedDeformRoIPoolPack'}
_MAX_CHARACTERS = 4 << 20
_WORDS = re.compile(r'[\w .,+-]*')
_LOADABLE = ('.py', '.pth', '.pt', '.pkl', '.pickle', '.ckpt', '.json', '.yml', '.yaml')


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id='dict'), args=args, keywords=keywords) if len(args) < 2:
            return dict(*map(_value, args), **{str(keyword.arg): _value(keyword.value) for keyword in keywords})
        case ast.Call(func=ast.Name(id='float'), args=[ast.Constant(value=str(text))]):
            return float(text)
        case ast.Name(id='inf' | 'nan' as text):
            return float(text)
        case ast.Dict(keys=keys, values=values):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.List(elts=items):
            return [*map(_value, items)]
        case ast.Tuple(elts=items):
            return (*map(_value, items),)
    return ast.literal_eval(node)


def parse_config(text: str) -> dict[str, Any]:
    """The settings of a config that mmengine has dumped: ``name = literal`` lines. Raises one of `UNREADABLE`."""
    if len(text) > _MAX_CHARACTERS:
        raise ValueError('it is too long')
    settings = {}
    for statement in ast.parse(text).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                settings[name] = _value(value)
            case _:
                raise ValueError(f'line {statement.lineno} is code')
    return settings


def _known_types(registries: Iterable[str]) -> set[str]:
    names = set(_UNREGISTERED)
    for name in registries:
        node = getattr(registry, name)
        while node is not None:
            node.import_from_location()
            names.update(node.module_dict)
            node = node.parent
    return names


def _is_mere_words(text: str) -> bool:
    return bool(_WORDS.fullmatch(text)) and not text.lower().endswith(_LOADABLE)


def _may_be_unpickled(text: str) -> bool:
    return text.lower().endswith(('.pkl', '.pickle', '.yml', '.yaml')) or '://' in text


def _check(settings: dict[str, Any]) -> None:
    def mere_words(text: str) -> None:
        if not _is_mere_words(text):
            raise ValueError(f'it refers to {text[:80]!r}')

    def no_pickle(text: str) -> None:
        if _may_be_unpickled(text):
            raise ValueError(f'it refers to {text[:80]!r}')

    known = _known_types(_REGISTRIES)
    for key, node in dicts(settings):
        for unused in ('init_cfg', 'pretrained', 'outfile_prefix', 'backend_args', '_scope_'):
            node.pop(unused, None)
        kind = str(node.get('type', 'nms')).removeprefix('mmdet.')
        if kind not in (('nms', 'soft_nms') if 'nms' in key else known):
            raise ValueError(f'it uses {kind[:80]!r}, which is not registered')
        map_strings(node.get('pipeline'), mere_words)
    map_strings(settings['model'], mere_words)
    for key, value in leaves(settings).items():
        if not _is_only_text(key, settings):
            map_strings(value, no_pickle)


def _is_only_text(key: str, settings: Mapping[str, Any]) -> bool:
    """Class names are text, whatever they look like. So is a ``data.yaml`` that this package's own readers open."""
    holder, _, name = key.rpartition('.')
    if name == 'data_root':
        return not holder or lookup(settings, f'{holder}.type') == FOLDER_DATASET
    return name == 'classes'


def unvouched_setting(stored: dict[str, Any], trusted: Config) -> str | None:
    """A setting of a checkpoint's training config that could run code, and that the user's own config lacks."""
    vouched: set[str] = set()
    map_strings(list(leaves(trusted.to_dict()).values()), vouched.add)
    known = _known_types((*_REGISTRIES, *_TRAINING_REGISTRIES))
    for key, value in leaves(stored).items():
        texts: set[str] = set()
        map_strings(value, texts.add)
        name = key.rpartition('.')[2]
        for text in texts - vouched:
            if name in ('type', 'constructor', 'model_wrapper_cfg') or name.endswith('_fn'):
                harmless = text.removeprefix('mmdet.') in (('nms', 'soft_nms') if 'nms' in key else known)
            elif is_path_setting(key):
                harmless = not _may_be_unpickled(text)
            else:
                harmless = _is_mere_words(text) or (name == 'checkpoint' and text.startswith('hf://'))
            if not (harmless or _is_only_text(key, stored) or key in ('work_dir', 'load_from')):
                return key
    return None


def stored_config(checkpoint: dict[str, Any], source: StrPath) -> Config:
    try:
        settings = parse_config(checkpoint['meta'].get('cfg') or '')
        if not settings.keys() >= {'model', 'test_dataloader'}:
            raise ValueError('there is none')
        settings = {key: settings[key] for key in _TAKEN if key in settings}
        _check(settings)
    except UNREADABLE as error:
        reason = 'it holds code' if 'malformed node' in str(error) else error
        beside = filter(Path.is_file, (Path(source).with_suffix('.py'), Path(source).with_name(run_folder.CONFIG)))
        advice = next((f'{path} if you trust it' for path in beside), 'with one that you trust')
        raise UserError(f'the config in {source} is not used, as {reason}; pass --config {advice}') from error
    return Config({**settings, 'default_scope': 'mmdet', 'test_cfg': dict(type='TestLoop')}, cfg_text=' ')


def trains_without_flips(text: str | None) -> bool:
    """Whether a stored config has turned off the flips in its training pipeline."""
    try:
        steps = [node for _, node in dicts(parse_config(text or '').get('train_dataloader'))]
    except UNREADABLE:
        return False
    chances = [step.get('prob') for step in steps if step.get('type') == 'RandomFlip']
    return bool(chances) and not any(chances)


def recipe_choices(text: str | None) -> tuple[int, dict[str, list[float]]] | None:
    """The image size and the anchors' shapes in a stored config, if it is a recipe's."""
    try:
        settings = parse_config(text or '')
        anchors = settings['model']['rpn_head'].get('anchor_generator')
        shapes = {key: [*map(float, anchors[key])] for key in ('scales', 'ratios')} if anchors else {}
        return int(settings['recipe']['image_size']), shapes
    except (KeyError, *UNREADABLE):
        return None
