"""Refusing settings that MMDetection would accept, and then ignore."""

from mmengine.config import Config

from ..errors import UserError, suggestion
from . import recipe
from .config_tree import UNSET, datasets, is_under, leaves, lookup
from .data_settings import data_paths, lies_in
from .request import Request

# Top-level settings that --cfg-options may add to a config that lacks them.
OPTIONAL = (
    *('activation_checkpointing', 'auto_scale_lr', 'channels_last', 'classes', 'compile', 'custom_hooks'),
    *('custom_imports', 'data_root', 'efficient_conv_bn_eval', 'exif', 'experiment_name', 'feature_cache'),
    *('find_unused_parameters', 'fuse_layers', 'load_from', 'log_level', 'model_wrapper_cfg', 'randomness'),
    *('resume', 'sync_bn', 'tta_model', 'tta_pipeline', 'work_dir'),
)
# Other top-level names are the config's own variables.
_SECTIONS = (
    *('model', 'train_dataloader', 'val_dataloader', 'test_dataloader', 'val_evaluator', 'test_evaluator'),
    *('train_cfg', 'val_cfg', 'test_cfg', 'optim_wrapper', 'param_scheduler', 'default_hooks', 'log_processor'),
    *('visualizer', 'env_cfg', 'default_scope', 'runner_type', 'recipe'),
)
_AUTO_SCALE_LR = ('enable', 'base_batch_size', 'base_iters')
DERIVED = {'num_classes': 'the classes', 'roi_feat_size': "the extractor's regions"}
"""Settings of the model that the plan sets, and from what."""


def refuse_unknown_names(request: Request) -> None:
    """In the sections that are plain dicts, no constructor is there to refuse a misspelt name."""
    for section, known in (('recipe', recipe.SETTINGS), ('auto_scale_lr', _AUTO_SCALE_LR)):
        for name in request.cfg.get(section) or {}:
            if name not in known:
                hint = suggestion(name, known) or f'; it has {", ".join(known)}'
                raise UserError(f'{section} has no setting {name!r}{hint}')
    defaults = leaves(
        {key: value for layer in request.layers if not layer.rank for key, value in layer.settings.items()}
    )
    for key, value in request.asked.items():
        holder, _, name = key.rpartition('.')
        if is_under(key, 'model.train_cfg', 'model.test_cfg') and value != UNSET and key not in defaults:
            siblings = [other.rpartition('.')[2] for other in defaults if other.rpartition('.')[0] == holder]
            if 'type' not in siblings and (hint := suggestion(name, siblings, likeness=0.72)):
                raise UserError(f'{holder} has no setting {name!r}{hint}')


def refuse_unheeded(request: Request, planned: Config) -> None:
    """Raise if ``planned`` does not do what a setting of the user's says."""
    for key, value in request.options.items():
        source = DERIVED.get(key.rpartition('.')[2])
        if source and value != UNSET and leaves(used := lookup(planned, key)) != leaves(value):
            raise UserError(f'{key} follows from {source}, and is {used}; leave out {key}={value}')
    _refuse_copied_variables(request)
    _refuse_idle_recipe_settings(request)
    root, paths = planned.get('data_root'), data_paths(planned.to_dict()).values()
    # A lone file may be a dump of MMDetection's, which keeps its bases' stale variables.
    deliberate = 'data_root' in request.options or len(request.layers) > 1 or 'data_fingerprint' in planned
    if root and datasets(planned) and not any(lies_in(path, root) for path in paths):
        if 'data_root' in request.asked and deliberate:
            raise UserError(f'no data set of this config lies in data_root ({root}); set their paths, or pass --data')
        del planned['data_root']


def _refuse_idle_recipe_settings(request: Request) -> None:
    """A recipe's setting only fills in what is ``'auto'``, and a base may have filled that in itself."""
    if 'recipe' not in request.cfg:
        return
    current = leaves(request.cfg.to_dict())
    scales = [key for key in current if key.startswith('train_dataloader.') and key.endswith('.scale')]
    for name, filled in (
        ('recipe.length', ['train_cfg.max_iters']),
        ('recipe.rate', ['optim_wrapper.optimizer.lr']),
        ('recipe.image_size_range', ['recipe.image_size']),
        ('recipe.image_size', scales),
    ):
        is_fixed = filled and all(current.get(key) != recipe.AUTO for key in filled)
        if is_fixed and request.rank(name) > max(map(request.rank, filled)):
            raise UserError(f'{name} has no effect, since this config fixes {filled[0]}; set that instead')


def _refuse_copied_variables(request: Request) -> None:
    """A base config has already copied its ``train_pipeline``, so a new value reaches nothing."""
    sections = {key: request.cfg.get(key) for key in _SECTIONS}
    names = {key.partition('.')[0] for key in request.options}
    names |= {name for key in request.asked if (name := key.partition('.')[0]).endswith('_pipeline')}
    for name in sorted(names - {*_SECTIONS, *OPTIONAL, 'launcher'}):
        new = request.cfg.get(name)
        if isinstance(new, dict | list) and _place_of(new, sections):
            continue
        for old in (layer.settings.get(name) for layer in request.layers):
            if old and leaves(old) != leaves(new) and (place := _place_of(old, sections)):
                raise UserError(f'{name} is only a variable, which the config has already copied; set {place}')


def _place_of(value: object, tree: object, key: str = '') -> str | None:
    """The dotted name of a part of ``tree`` that equals ``value``."""
    if type(tree) is not bool and leaves(tree) == leaves(value):
        return key
    children = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list | tuple) else ()
    places = (_place_of(value, child, f'{key}.{name}'.lstrip('.')) for name, child in children)
    return next(filter(None, places), None)
