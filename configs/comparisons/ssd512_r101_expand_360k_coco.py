_base_ = [
    '../_base_/models/ssd512_r101.py',
    '../_base_/datasets/coco-trainval.py',
    '../_base_/schedules/120k.py',
    '../_base_/runtime.py',
]

model = dict(bbox_head=dict(num_classes=80, anchor_generator=dict(basesize_ratio_range=(0.1, 0.9))))
train_dataloader = dict(
    batch_size=32,
    dataset=dict(
        datasets=[dict(part, pipeline=_base_.ssd_train_pipeline) for part in _base_.train_dataloader.dataset.datasets]
    ),
)
test_dataloader = dict(dataset=dict(pipeline=_base_.ssd_test_pipeline))
train_cfg = dict(max_iters=360000)
param_scheduler = [_base_.param_scheduler[0], dict(_base_.param_scheduler[1], milestones=[280000, 320000])]
auto_scale_lr = dict(base_iters=360000)
