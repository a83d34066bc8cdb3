"""Reading a config and the command line into a request. plan.py takes it from there."""

import copy
import os
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config
from torch import nn

from ..annotations import open_folder
from ..errors import UserError, building, suggestion
from ..models import FixedShapeFasterRCNN
from ..paths import StrPath
from ..runtime.fusion import accelerate
from ..runtime.snapshot import is_known
from .checkpoints import plain
from .config_tree import changes, folder_datasets, is_under, leaves
from .data_settings import use_folder
from .idle_variables import OPTIONAL, advice_on
from .own_modules import import_own_modules
from .request import Layer, Request, read_layers


def load_config(path: StrPath) -> Config:
    try:
        cfg = Config.fromfile(str(path), import_custom_modules=False)
    except Exception as error:  # A config is the user's program, and may raise anything.
        raise UserError(f'cannot load the config {path}: {type(error).__name__}: {error}') from error
    if not isinstance(cfg.get('model'), dict) or not cfg.model:
        raise UserError(
            f"the config {path} has no model; begin it with _base_ = 'mmdet_regionlets::...', or define one"
        )
    import_own_modules(cfg)
    return cfg


def as_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """``cfg_options`` in the types that a stored config can hold."""

    def storable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: storable(item) for key, item in value.items()}
        return os.fspath(value) if isinstance(value, os.PathLike) else plain(value)

    if not isinstance(options or {}, Mapping):
        raise UserError(f"cfg_options is a dict, such as {{'recipe.length': 2}}, not {options!r}")
    return storable(dict(options or {}))


def override(cfg: Config, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Apply ``--cfg-options``, and return the single settings that they give.

    mmengine would accept a misspelt top-level name and ignore it.
    """
    options, known = as_options(options), [*cfg.keys(), *OPTIONAL]
    for key in options:
        if (top := key.partition('.')[0]) not in known:
            raise UserError(f'the config has no setting {top!r}{advice_on(top, cfg) or suggestion(top, known)}')
    before = leaves(cfg.to_dict())
    with building('overrides'):
        cfg.merge_from_dict(copy.deepcopy(options))  # The merge consumes each `_delete_`.
    after = leaves(cfg.to_dict())
    return changes(before, after) | {key: after[key] for key in leaves(options) if key in after}


def make_request(
    cfg: Config,
    options: Mapping[str, Any] | None = None,
    data: StrPath | None = None,
    exif: str | None = None,
    layers: tuple[Layer, ...] | None = None,
) -> Request:
    """A loaded config under ``--data``, ``--exif`` and ``--cfg-options``. The layers are by default its files."""
    layers = read_layers(cfg) if layers is None else layers
    cfg, options = copy.deepcopy(cfg), as_options(options)
    if exif := exif or options.get('exif'):
        options['exif'] = exif
    if data is not None:
        if 'data_root' in options:
            raise UserError('--data and data_root both say where the data is; give one of them')
        frame = exif or cfg.get('exif') or next((node.get('exif') for node in folder_datasets(cfg)), None)
        use_folder(cfg, open_folder(data, frame), frame)
        options['data_root'] = cfg.data_root
    for dataset in folder_datasets(cfg) if exif else ():
        dataset['exif'] = exif
    given = override(cfg, options)
    if any(is_under(key, 'custom_imports') for key in given):
        import_own_modules(cfg)
    return Request(cfg, layers, given)


def speed_up(model: nn.Module, cfg: Config) -> None:
    """Apply ``channels_last`` and ``fuse_layers``. The first is on by default if every module is known to bear it."""
    fuse, known = cfg.get('fuse_layers', True), False
    for detector in model.modules():
        if isinstance(detector, FixedShapeFasterRCNN):
            detector.cuda_graphs = detector.cuda_graphs and fuse
            known = all(map(is_known, detector.modules()))
    accelerate(model, bool(cfg.get('channels_last', known)), fuse)
