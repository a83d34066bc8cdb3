# Larger images, a level of stride 4 for small objects, and more proposals.
_base_ = 'regionlets-medium.py'

recipe = dict(
    image_size_range=(1024, 1600),
    length=2.0,
    limits=dict(
        train_cfg=dict(rpn_proposal=dict(nms_pre=2000, max_per_img=1000), rcnn=dict(sampler=dict(num=512))),
        test_cfg=dict(rpn=dict(max_per_img=1000)),
    ),
)
model = dict(
    backbone=dict(out_indices=(0, 1, 2, 3)),
    neck=dict(in_channels=[256, 512, 1024, 2048], num_outs=5),
    rpn_head=dict(anchor_generator=dict(strides=[4, 8, 16, 32, 64])),
    roi_head=dict(bbox_roi_extractor=dict(featmap_strides=[4, 8, 16, 32])),
    **recipe['limits'],
)
