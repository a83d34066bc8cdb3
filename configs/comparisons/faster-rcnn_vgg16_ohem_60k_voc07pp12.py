_base_ = [
    '../_base_/models/faster-rcnn_vgg16.py',
    '../_base_/datasets/voc07pp12.py',
    '../_base_/schedules/60k.py',
    '../_base_/runtime.py',
]

model = dict(type='FasterRCNN', train_cfg=dict(rcnn=dict(sampler=dict(type='OHEMSampler'))))
