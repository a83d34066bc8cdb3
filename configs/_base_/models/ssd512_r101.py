_base_ = 'ssd512_vgg16.py'

model = dict(
    backbone=dict(
        _delete_=True,
        type='ResNet',
        depth=101,
        strides=(1, 2, 2, 1),
        dilations=(1, 1, 1, 2),
        out_indices=(1, 3),
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet101.tv_in1k'),
    ),
    neck=dict(in_channels=(512, 2048), out_channels=(512, 2048, 512, 256, 256, 256, 256), l2_norm_scale=None),
    bbox_head=dict(in_channels=(512, 2048, 512, 256, 256, 256, 256)),
)
