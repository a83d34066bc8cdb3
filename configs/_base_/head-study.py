# The protocol of `regionlets study`. Each studied config supplies `model.roi_head`.
_base_ = 'models/faster-rcnn_r101-dc5.py'

image_size = 500  # The long side.
model = dict(
    backbone=dict(depth=18, frozen_stages=4, init_cfg=dict(checkpoint='hf://timm/resnet18.tv_in1k')),
    neck=dict(in_channels=512, out_channels=128),
    rpn_head=dict(in_channels=256, feat_channels=256, anchor_generator=dict(scales=[3, 6, 12, 20])),
    train_cfg=dict(rpn_proposal=dict(nms_pre=2000), rcnn=dict(sampler=dict(num=64))),
)
rpn_schedule = dict(epochs=4, batch_size=2, optim_wrapper=dict(optimizer=dict(type='AdamW', lr=1e-3, fused=True)))
schedule = dict(
    epochs=4,
    batch_size=4,
    optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=5e-4, fused=True)),
)
test_proposals = 100
