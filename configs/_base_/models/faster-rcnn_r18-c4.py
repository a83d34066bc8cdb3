# ResNet-18 up to stride 16 is the backbone, and its last stage the head.
_base_ = 'two-stage.py'

model = dict(
    backbone=dict(
        type='ResNet',
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
        frozen_stages=1,
        norm_cfg=dict(type='BN', requires_grad=False),
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.tv_in1k'),
    ),
    rpn_head=dict(
        in_channels=256,
        anchor_generator=dict(type='AnchorGenerator', scales=[8, 16, 32], ratios=[0.5, 1.0, 2.0], strides=[16]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(type='RoIAlignExtractor', out_channels=256, featmap_strides=[16]),
        bbox_head=dict(
            in_channels=256,
            roi_feat_size=7,
            trunk=dict(
                type='ResNetStageTrunk',
                depth=18,
                init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.tv_in1k'),
            ),
        ),
    ),
)
