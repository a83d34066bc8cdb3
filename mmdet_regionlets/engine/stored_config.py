"""The config inside a checkpoint, read as data.

mmengine would execute its text. Even as data it can name any callable as a ``type``, or a file that
is then unpickled, so only what testing needs is taken, and that is checked.
"""

import ast
import re
from typing import Any

from mmdet import registry
from mmengine.config import Config

from ..errors import UserError
from ..paths import StrPath
from .config_tree import dicts, map_strings

_TAKEN = ('model', 'test_dataloader', 'test_evaluator', 'data_root', 'data_fingerprint', 'channels_last')
_REGISTRIES = ('MODELS', 'TASK_UTILS', 'TRANSFORMS', 'DATASETS', 'DATA_SAMPLERS', 'METRICS')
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
    """The settings of a config that mmengine has dumped: ``name = literal`` lines."""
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


def _known_types() -> set[str]:
    names = set(_UNREGISTERED)
    for name in _REGISTRIES:
        node = getattr(registry, name)
        while node is not None:
            node.import_from_location()
            names.update(node.module_dict)
            node = node.parent
    return names


def _check(settings: dict[str, Any]) -> None:
    def mere_words(text: str) -> None:
        if not _WORDS.fullmatch(text) or text.lower().endswith(_LOADABLE):
            raise ValueError(f'it refers to {text[:80]!r}')

    def no_pickle(text: str) -> None:
        if text.lower().endswith(('.pkl', '.pickle', '.yml', '.yaml')) or '://' in text:
            raise ValueError(f'it refers to {text[:80]!r}')

    known = _known_types()
    for key, node in dicts(settings):
        for unused in ('init_cfg', 'pretrained', 'outfile_prefix', 'backend_args', '_scope_'):
            node.pop(unused, None)
        kind = str(node.get('type', 'nms')).removeprefix('mmdet.')
        if kind not in (('nms', 'soft_nms') if 'nms' in key else known):
            raise ValueError(f'it uses {kind[:80]!r}, which is not registered')
        map_strings(node.get('pipeline'), mere_words)
    map_strings(settings['model'], mere_words)
    map_strings(_without_names(settings), no_pickle)


def _without_names(tree: Any) -> Any:
    """Class names are text, whatever they look like."""
    if isinstance(tree, dict):
        return [_without_names(value) for key, value in tree.items() if key != 'classes']
    return [*map(_without_names, tree)] if isinstance(tree, list | tuple) else tree


def stored_config(checkpoint: dict[str, Any], source: StrPath) -> Config:
    try:
        settings = parse_config(checkpoint['meta'].get('cfg') or '')
        if not settings.keys() >= {'model', 'test_dataloader'}:
            raise ValueError('there is none')
        settings = {key: settings[key] for key in _TAKEN if key in settings}
        _check(settings)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
        reason = 'it holds code' if 'malformed node' in str(error) else error
        raise UserError(
            f'the config in {source} is not used, as {reason}; pass --config with one that you trust'
        ) from error
    return Config({**settings, 'default_scope': 'mmdet', 'test_cfg': dict(type='TestLoop')}, cfg_text=' ')
