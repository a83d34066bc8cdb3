"""Trained weights together with the config that they run under."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from ..engine.checkpoints import read_checkpoint
from ..engine.data_settings import class_names, fit_classes
from ..engine.recipe import apply_shapes
from ..engine.settings import fit_head_input, load_config, override
from ..engine.stored_config import parse_config, stored_config
from ..errors import UserError
from ..paths import StrPath
from ..zoo.index import find_config
from ..zoo.weights import find_weights


class Trained(NamedTuple):
    path: Path
    checkpoint: dict[str, Any]
    cfg: Config
    classes: list[str]


def open_weights(
    weights: StrPath, config: StrPath | None, zoo: StrPath | None, cfg_options: Mapping[str, Any] | None
) -> Trained:
    """With no ``config``, the one stored in the weights is used. The classes are always the weights' own."""
    path = find_weights(weights, zoo)
    checkpoint = read_checkpoint(path)
    cfg = stored_config(checkpoint, path) if config is None else load_config(find_config(config))
    if config is not None and 'recipe' in cfg:
        _adopt_recipe(cfg, checkpoint, path)
    override(cfg, cfg_options)
    for key in ('train_dataloader', 'train_cfg', 'optim_wrapper', 'param_scheduler', 'recipe'):
        cfg.pop(key, None)
    for key in ('val_dataloader', 'val_cfg', 'val_evaluator', 'auto_scale_lr'):
        cfg.pop(key, None)
    cfg.classes = list(checkpoint['meta'].get('dataset_meta', {}).get('classes') or class_names(cfg))
    fit_classes(cfg)
    fit_head_input(cfg)
    return Trained(path, checkpoint, cfg, cfg.classes)


def _adopt_recipe(cfg: Config, checkpoint: dict[str, Any], path: Path) -> None:
    """A recipe's image size and anchors are those chosen in training, whatever the data is now."""
    try:
        chosen = parse_config(checkpoint['meta'].get('cfg') or '')
        side = int(chosen['recipe']['image_size'])
        anchors = chosen['model']['rpn_head']['anchor_generator']
        shapes = {key: [*map(float, anchors[key])] for key in ('scales', 'ratios')}
    except (KeyError, TypeError, ValueError, SyntaxError) as error:
        raise UserError(f'{path} was not trained with a recipe; pass the config.py of its run') from error
    apply_shapes(cfg, side, shapes)
