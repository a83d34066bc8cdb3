_base_ = [
    '../_base_/models/faster-rcnn_vgg16.py',
    '../_base_/datasets/voc0712.py',
    '../_base_/schedules/60k.py',
    '../_base_/runtime.py',
]

model = dict(type='FasterRCNN', roi_head=dict(type='LocNetRoIHead', bbox_head=dict(with_reg=False)))
