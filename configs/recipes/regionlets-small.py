# Fine-tuning on your own folder. Each 'auto', and the anchors' shapes, are chosen from the data.
_base_ = ['../_base_/models/two-stage.py', '../_base_/runtime.py']

data_root = None
recipe = dict(
    image_size='auto',
    image_size_range=(384, 640),
    length=1.0,
    rate=2e-4,
    most_objects='auto',
    # Where the model has these very values, they are raised to cover an image with `most_objects`.
    limits=dict(
        train_cfg=dict(
            rpn=dict(sampler=dict(num=256)),
            rpn_proposal=dict(nms_pre=1000, max_per_img=500),
            rcnn=dict(sampler=dict(num=128, pos_fraction=0.25)),
        ),
        test_cfg=dict(rpn=dict(nms_pre=1000, max_per_img=500), rcnn=dict(max_per_img=300)),
    ),
)

model = dict(
    data_preprocessor=dict(pad_size_divisor=32),
    backbone=dict(
        type='ResNet',
        depth=18,
        out_indices=(1, 2, 3),
        frozen_stages=1,
        norm_cfg=dict(type='BN', requires_grad=False),
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.tv_in1k'),
    ),
    neck=dict(type='FPN', in_channels=[128, 256, 512], out_channels=128, num_outs=4),
    rpn_head=dict(
        type='RPNHead',
        in_channels=128,
        feat_channels=128,
        anchor_generator=dict(type='FittedAnchorGenerator', strides=[8, 16, 32, 64]),
    ),
    roi_head=dict(
        # Under AdamW, the default step of 1 scores a little lower.
        bbox_roi_extractor=dict(type='RegionletRoIExtractor', out_channels=128, featmap_strides=[8, 16, 32], step=0.1),
        bbox_head=dict(in_channels=128, roi_feat_size=4, reg_class_agnostic=True, loss_bbox=dict(beta=0.1)),
    ),
    train_cfg=recipe['limits']['train_cfg'],
    test_cfg=dict(
        rpn=recipe['limits']['test_cfg']['rpn'],
        rcnn=dict(recipe['limits']['test_cfg']['rcnn'], score_thr=0.01, nms=dict(iou_threshold=0.5)),
    ),
)

train_dataloader = dict(
    batch_size='auto',
    num_workers=2,
    sampler=dict(type='InfiniteSampler'),
    batch_sampler=dict(type='AspectRatioBatchSampler'),
    dataset=dict(
        type='DetectionFolderDataset',
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='RandomResize', scale='auto', ratio_range=(0.8, 1.1), keep_ratio=True),
            dict(type='RandomFlip', prob='auto'),
            dict(type='PackDetInputs'),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='DetectionFolderDataset',
        test_mode=True,
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='Resize', scale='auto', keep_ratio=True),
            dict(type='LoadAnnotations'),
            dict(type='PackDetInputs'),
        ],
    ),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader['dataset'], split='test'))
val_cfg = dict(type='ValLoop')
val_evaluator = test_evaluator = dict(type='VOCAPMetric')

train_cfg = dict(type='IterBasedTrainLoop', max_iters='auto', val_interval='auto')
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr='auto', weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='CosineAnnealingLR', by_epoch=False, eta_min_ratio=0.01),
]
default_hooks = dict(checkpoint=dict(interval='auto'))
