"""Whether a new run starts from the weights that its recipe names in ``recipe.start``."""

from ..zoo.weights import find_weights
from .checkpoints import read_checkpoint
from .config_tree import folder_datasets, is_under
from .data_on_disk import Data
from .request import Request
from .seen_images import seen_by

_NETWORKS = ('model.backbone', 'model.neck', 'model.rpn_head', 'model.roi_head')


def choose_start(request: Request) -> str | None:
    """Set the config's ``load_from``, unless the user has. Returns what the user should be told.

    The weights are passed over where they would mislead: in another network, which would be trained in some parts and
    fresh in others, and on their own training images, where they would inflate the scores.
    """
    cfg = request.cfg
    name = (cfg.get('recipe') or {}).get('start')
    if (
        not isinstance(name, str)
        or cfg.get('load_from')
        or 'load_from' in request.asked
        or not folder_datasets(cfg, 'train')
    ):
        return None
    if changed := [key for key in request.asked if is_under(key, *_NETWORKS) and not key.endswith('.num_classes')]:
        return f'Not starting from {name}, since you set {changed[0]}; load_from={name} loads the parts that fit'
    path, data = find_weights(name), Data()
    images = [record.image for node in folder_datasets(cfg, 'train', 'val') for record in data.records(node)]
    if known := len(seen_by(read_checkpoint(path), path, data).trained.intersection(data.images(images))):
        return f'Not starting from {name}, since it was trained on {known} of these images'
    cfg.load_from = str(path)
    return f'Starting from {name}'
