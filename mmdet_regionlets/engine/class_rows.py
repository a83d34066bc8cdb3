"""Which rows of a detector's layers belong to which class."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mmdet.models import BBoxHead, SSDHead
from torch import nn


class Layout(NamedTuple):
    """A layer's rows: ``groups`` times (``before`` shared rows, ``each`` rows for every class, ``after`` shared rows).

    The groups are anchors or bins. The shared rows are the background's, an objectness, or a box for all classes.
    """

    groups: int = 1
    before: int = 0
    each: int = 1
    after: int = 0

    def rows(self, classes: int) -> int:
        return self.groups * (self.before + self.each * classes + self.after)

    def rows_of(self, labels: Sequence[int], classes: int) -> list[int]:
        """The shared rows and those of ``labels``, in a layer for that many classes."""
        size = self.rows(classes) // self.groups
        group = [*range(self.before), *range(size - self.after, size)]
        group += [self.before + label * self.each + row for label in labels for row in range(self.each)]
        return [start + row for start in range(0, self.groups * size, size) for row in group]


# Layers with a row for each class, and up to two for the background.
_SCORES = re.compile(
    r'fc_cls|probe|cls_branches\.\d+|cls_embed|conv_logits|fc_mask_iou|heatmap_head\.2|multi_level_conv_cls\.\d+'
)
# The same, for each anchor of a place.
_DENSE_SCORES = re.compile(r'(conv|retina|atss|gfl|rtm|tood|vfnet)_cls(\.\d+)?|cls_score|reppoints_cls_out|segm_conv')
_OTHER_HEADS = {  # By the name of the head's class, or of one of its bases.
    'YOLOV3Head': (r'convs_pred\.\d+', Layout(before=5)),
    'YOLOv2Head': ('conv', Layout(before=5)),
    'RFCNHead': ('values', Layout(after=5)),
    'DeformableRFCNHead': ('offsets', Layout(each=2, after=4)),
    'CdnQueryGenerator': ('label_embedding', Layout()),
}


def class_layers(model: nn.Module) -> dict[str, Layout | None]:
    """The layers that depend on the classes, by name. One whose layout is not known has ``None``."""
    layers: dict[str, Layout | None] = {}
    head: Any
    for prefix, head in model.named_modules():
        innermost = _has_classes(head) and not any(_has_classes(part) for part in head.modules() if part is not head)
        if innermost and not {'backbone', 'rpn_head'} & {*prefix.split('.')}:
            layers.update((f'{prefix}.{name}', layout) for name, layout in _of_head(head, head.num_classes))
        if hasattr(head, 'cum_samples'):  # The seesaw loss counts each class's objects.
            layers[prefix] = Layout(after=1)
        if prefix.endswith('.center_prior'):  # AutoAssign's.
            layers[prefix] = Layout()
        if localiser := getattr(head, 'localiser', None):  # LocNet's.
            layers.update((f'{prefix}.localiser.axes.{axis}', Layout(each=3 * localiser.cells)) for axis in (0, 1))
    return layers


def _has_classes(module: nn.Module) -> bool:
    return isinstance(getattr(module, 'num_classes', None), int) and next(module.parameters(), None) is not None


def _of_head(head: Any, classes: int) -> Iterator[tuple[str, Layout | None]]:
    layers = {
        name: len(layer.weight)
        for name, layer in head.named_modules(remove_duplicate=False)  # Stages may share a layer.
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Embedding)
    }
    known = {name: layout for name, rows in layers.items() if (layout := _layout(head, name, rows, classes))}
    for name, rows in layers.items():
        if name in known:
            if known[name].each:
                yield name, known[name] if known[name].rows(classes) == rows else None
        elif not known or (rows in (classes, classes + 1) and re.search('cls|class|logit|score|probe', name)):
            yield name, None


def _layout(head: Any, name: str, rows: int, classes: int) -> Layout | None:
    """``each`` is 0 for a layer that could have rows for each class, and has none."""
    layout = None
    if isinstance(head, BBoxHead) and name == 'fc_reg':
        return Layout(each=0 if head.reg_class_agnostic else rows // classes)
    if _SCORES.fullmatch(name):
        return (
            Layout(each=0) if getattr(head, 'class_agnostic', False) else Layout(after=min(max(rows - classes, 0), 2))
        )
    if _DENSE_SCORES.fullmatch(name) or (isinstance(head, SSDHead) and _ends_a_branch(head, name)):
        width = classes if name == 'segm_conv' else getattr(head, 'cls_out_channels', classes)
        layout = Layout(after=width - classes)
    for kind in type(head).__mro__:
        if kind.__name__ in _OTHER_HEADS and re.fullmatch(_OTHER_HEADS[kind.__name__][0], name):
            layout = _OTHER_HEADS[kind.__name__][1]
    return layout._replace(groups=rows // layout.rows(classes)) if layout else None


def _ends_a_branch(head: Any, name: str) -> bool:
    branches = [branch for branch in getattr(head, 'cls_convs', ()) if isinstance(branch, nn.Sequential)]
    return any(head.get_submodule(name) is branch[-1] for branch in branches)
