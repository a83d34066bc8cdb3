# A narrow, three-stage ResNet from random weights, for the generated shapes of `make demo`.
_base_ = 'regionlets-small.py'

recipe = dict(
    image_size=128,
    rate=8e-4,
    limits=dict(
        train_cfg=dict(
            rpn=dict(sampler=dict(num=64)),
            rpn_proposal=dict(nms_pre=200, max_per_img=64),
            rcnn=dict(sampler=dict(num=32, pos_fraction=0.5)),
        ),
        test_cfg=dict(rpn=dict(nms_pre=200, max_per_img=50)),
    ),
)
model = dict(
    backbone=dict(
        stem_channels=24,
        base_channels=24,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        frozen_stages=-1,
        norm_cfg=dict(requires_grad=True),
        norm_eval=False,
        init_cfg=None,
    ),
    neck=dict(in_channels=[48, 96], out_channels=64, num_outs=2),
    rpn_head=dict(in_channels=64, feat_channels=64, anchor_generator=dict(strides=[8, 16])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=64, featmap_strides=[8], hidden_channels=128),
        bbox_head=dict(in_channels=64, trunk=dict(type='FCTrunk', out_channels=256)),
    ),
    train_cfg=recipe['limits']['train_cfg'],
    test_cfg=dict(recipe['limits']['test_cfg'], rcnn=dict(nms=dict(iou_threshold=0.3))),
)
train_dataloader = dict(batch_size=8)
train_cfg = dict(max_iters=400)
