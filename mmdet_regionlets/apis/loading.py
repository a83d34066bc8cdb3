"""Trained weights together with the config that they run under."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from ..annotations import class_key
from ..engine import format1
from ..engine.checkpoints import read_checkpoint, stored_classes
from ..engine.config_tree import UNSET, leaves, lookup
from ..engine.data_on_disk import Data
from ..engine.data_settings import listed_classes
from ..engine.limits import apply_limits, heed_own_limits, raise_test_limits
from ..engine.plan import Machine, plan_settings
from ..engine.recipe import AUTO, SETTINGS, apply_shapes
from ..engine.request import Layer, Request, read_layers, stored_layer
from ..engine.settings import as_options, load_config, make_request
from ..engine.slim_weights import preload_trunks
from ..engine.stored_config import parse_config, recipe_choices, stored_config
from ..engine.tiling import can_use_tiles, require_tiles, stored_tiles, use_tiles
from ..errors import UserError
from ..paths import StrPath
from ..zoo.index import find_config
from ..zoo.weights import find_weights

_OF_TRAINING = (
    *('train_dataloader', 'train_cfg', 'optim_wrapper', 'param_scheduler', 'auto_scale_lr', 'recipe'),
    *('val_dataloader', 'val_cfg', 'val_evaluator'),
)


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
    if config is None:
        cfg = stored_config(checkpoint, path)
        format1.update_detector(checkpoint, cfg)
        layers: tuple[Layer, ...] = (stored_layer(cfg),)
    else:
        cfg = load_config(find_config(config))
        layers = read_layers(cfg)
        if not cfg.get('test_dataloader'):
            raise UserError(f'the config {config} has no test_dataloader, whose pipeline prepares the images')
        if 'recipe' in cfg:
            heed_own_limits(cfg, Request(cfg, layers))
            _adopt_recipe(cfg, checkpoint, path)
    request = make_request(cfg, _heed_recipe_options(cfg, as_options(cfg_options), checkpoint), layers=layers)
    require_tiles(request.cfg, checkpoint, path)
    if request.cfg.model.get('type') == 'FixedShapeFasterRCNN' and 'tiles' in request.cfg.model:
        raise UserError(f'{path} works on whole images; leave out model.tiles, or train with recipe.tiles=True')
    classes, listed = stored_classes(checkpoint), listed_classes(request.cfg)
    if classes and 'classes' in request.options and [*map(class_key, listed)] != [*map(class_key, classes)]:
        raise UserError(f'the classes are those of the weights ({", ".join(classes)}); leave out classes')
    request.cfg.classes = classes or listed
    for key in _OF_TRAINING:
        request.cfg.pop(key, None)
    plan = plan_settings(request, Data(), Machine.current())
    if not plan.classes:
        raise UserError(f'neither {path} nor its config names the classes; pass --cfg-options classes=[a,b,...]')
    preload_trunks(plan.cfg.model, checkpoint['state_dict'])
    return Trained(path, checkpoint, plan.cfg, list(plan.classes))


def _heed_recipe_options(cfg: Config, options: dict[str, Any], checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Apply ``recipe.most_objects`` to ``cfg``. Returns the options that are not the recipe's."""
    of_recipe = {key: options[key] for key in options if key.partition('.')[0] == 'recipe'}
    asked = leaves(of_recipe)
    if not isinstance(objects := asked.pop('recipe.most_objects', 0), int):
        raise UserError(f'recipe.most_objects is a whole number, not {objects!r}')
    raise_test_limits(cfg, objects)
    for key, value in asked.items():
        if key == 'recipe.image_size' and value not in (recipe_choices(checkpoint['meta'].get('cfg')) or ()):
            raise UserError('a recipe only sets up training; for another size, set the scale in the test pipeline')
        if key == 'recipe.tiles' and value not in (AUTO, bool(stored_tiles(checkpoint))):
            raise UserError('recipe.tiles only sets up training, and weights work as they were trained; leave it out')
        if key.removeprefix('recipe.') not in SETTINGS:  # Training's own options may be given again.
            raise UserError(f'{key} has no effect on trained weights; set recipe.most_objects, or model.test_cfg')
    return {key: value for key, value in options.items() if key not in of_recipe}


def _adopt_recipe(cfg: Config, checkpoint: dict[str, Any], path: Path) -> None:
    """What a recipe leaves to the data is what was chosen in training, whatever the data is now."""
    if not (choices := recipe_choices(text := checkpoint['meta'].get('cfg'))):
        if UNSET not in (lookup(cfg, f'model.rpn_head.anchor_generator.{key}') for key in ('scales', 'ratios')):
            return  # A run's own config leaves nothing open.
        raise UserError(f'{path} was not trained with a recipe; pass the config.py of its run')
    if (tiles := stored_tiles(checkpoint)) and can_use_tiles(cfg, tiles):
        use_tiles(cfg, tiles)
    apply_shapes(cfg, *choices)
    if isinstance(objects := lookup(parse_config(text), 'recipe.most_objects'), int):
        apply_limits(cfg, objects)
