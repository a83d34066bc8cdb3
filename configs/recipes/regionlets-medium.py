_base_ = 'regionlets-small.py'

recipe = dict(
    image_size_range=(640, 1024),
    length=1.5,
    rate=1e-4,
    limits=dict(train_cfg=dict(rcnn=dict(sampler=dict(num=256)))),
)
model = dict(
    backbone=dict(depth=50, init_cfg=dict(checkpoint='hf://timm/resnet50.tv_in1k')),
    neck=dict(in_channels=[512, 1024, 2048], out_channels=256),
    rpn_head=dict(in_channels=256, feat_channels=256),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=256), bbox_head=dict(in_channels=256)),
    **recipe['limits'],
)
