_base_ = 'faster-rcnn_vgg16.py'

model = dict(
    backbone=dict(out_blocks=(3, 4, 5)),
    neck=dict(type='IONContextNeck', in_channels=512),
    roi_head=dict(
        bbox_roi_extractor=dict(
            type='SkipPoolExtractor', in_channels=[256, 512, 512, 512], featmap_strides=[4, 8, 16, 16]
        )
    ),
)
