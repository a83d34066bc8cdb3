_base_ = 'two-stage.py'

model = dict(
    backbone=dict(
        type='VGG16', frozen_blocks=2, init_cfg=dict(type='Pretrained', checkpoint='hf://timm/vgg16.tv_in1k')
    ),
    rpn_head=dict(
        in_channels=512,
        anchor_generator=dict(type='AnchorGenerator', scales=[8, 16, 32], ratios=[0.5, 1.0, 2.0], strides=[16]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(type='RoIAlignExtractor', out_channels=512, featmap_strides=[16]),
        bbox_head=dict(
            in_channels=512,
            roi_feat_size=7,
            trunk=dict(
                type='FCTrunk',
                out_channels=4096,
                dropout=0.5,
                init_cfg=dict(type='Pretrained', checkpoint='hf://timm/vgg16.tv_in1k', prefix='pre_logits'),
            ),
        ),
    ),
)
