# The trunk of Deep Regionlets: a dilated stage 5 for the RoI head, and the RPN on stage 4.
_base_ = 'two-stage.py'

model = dict(
    backbone=dict(
        type='ResNet',
        depth=101,
        strides=(1, 2, 2, 1),
        dilations=(1, 1, 1, 2),
        out_indices=(2, 3),
        frozen_stages=1,
        norm_cfg=dict(type='BN', requires_grad=False),
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet101.tv_in1k'),
    ),
    neck=dict(type='DilatedStageNeck', in_channels=2048, out_channels=256),
    rpn_head=dict(
        in_channels=1024,
        anchor_generator=dict(type='AnchorGenerator', scales=[8, 16, 32], ratios=[0.5, 1.0, 2.0], strides=[16]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(type='RoIAlignExtractor', out_channels=256, featmap_strides=[16]),
        bbox_head=dict(in_channels=256, roi_feat_size=7),
    ),
)
