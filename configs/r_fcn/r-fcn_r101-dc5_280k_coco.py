_base_ = [
    '../_base_/models/r-fcn_r101-dc5.py',
    '../_base_/datasets/coco-trainval.py',
    '../_base_/schedules/280k.py',
    '../_base_/runtime.py',
]

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[2, 4, 8, 16, 32])),
    roi_head=dict(bbox_head=dict(num_classes=80)),
)
