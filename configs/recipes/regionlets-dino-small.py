# Fine-tuning on a frozen DINOv2 ViT-S, whose features are computed once. See docs/foundation-recipes.md.
_base_ = 'regionlets-small.py'

recipe = dict(
    image_size_range=(512, 640),
    length=2.25,
    rate=1e-3,
    limits=dict(
        train_cfg=dict(
            rpn_proposal=dict(nms_pre=300, max_per_img=100), rcnn=dict(sampler=dict(num=64, pos_fraction=0.5))
        ),
        test_cfg=dict(rpn=dict(nms_pre=500, max_per_img=150)),
    ),
)
feature_cache = dict(views='auto')

model = dict(
    data_preprocessor=dict(pad_size_divisor=16),
    backbone=dict(
        _delete_=True,
        type='JoinedTrunks',
        fine=dict(
            type='TimmTrunk',
            name='resnet18.tv_in1k',
            revision='bbd144b3e5565108aad885f145491d11bc6ce807',
            out_indices=(1, 2),
        ),
        coarse=dict(
            type='TimmTrunk',
            name='vit_small_patch14_reg4_dinov2.lvd142m',
            revision='c04b5193082a8d5b0c4856c7937384a48136c5de',
            out_indices=(3, 7, 11),
            zoom=14 / 16,
            norm=True,
        ),
    ),
    neck=dict(_delete_=True, type='TrunkPyramid', fine_channels=[64, 128], coarse_channels=[384] * 3, dropout=0.1),
    rpn_head=dict(type='FirstMapsRPNHead', loss_cls=dict(loss_weight=2.0), loss_bbox=dict(loss_weight=2.0)),
    roi_head=dict(
        type='ProbedRoIHead',
        probe_channels=384,
        probe_stride=16,
        proposal_power=2.0,
        bbox_roi_extractor=dict(
            featmap_strides=[8, 16], regions=5, density=2, descriptor=3, box_scale=1.5, finest_scale=80
        ),
        bbox_head=dict(roi_feat_size=5, trunk=dict(type='FCTrunk', out_channels=512, dropout=0.2)),
    ),
    train_cfg=dict(
        recipe['limits']['train_cfg'], rpn=dict(assigner=dict(pos_iou_thr=0.5, neg_iou_thr=0.4, min_pos_iou=0.1))
    ),
    test_cfg=dict(rpn=recipe['limits']['test_cfg']['rpn'], rcnn=dict(score_thr=0.001)),
)

train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='MinIoURandomCrop', min_ious=(), min_crop_size=0.6),  # It crops half of the views.
            dict(type='RandomResize', scale='auto', ratio_range=(0.6, 1.1), keep_ratio=True),
            dict(type='RandomFlip', prob='auto'),
            dict(type='PackDetInputs'),
        ]
    )
)
optim_wrapper = dict(type='auto', optimizer=dict(weight_decay=0.5))
