_base_ = [
    '../_base_/models/ssd512_r101.py',
    '../_base_/datasets/voc07pp12.py',
    '../_base_/schedules/120k.py',
    '../_base_/runtime.py',
]

model = dict(neck=dict(type='DSSDNeck'), bbox_head=dict(in_channels=(1024,) * 7))
train_dataloader = dict(
    batch_size=32,
    dataset=dict(
        datasets=[dict(part, pipeline=_base_.ssd_train_pipeline) for part in _base_.train_dataloader.dataset.datasets]
    ),
)
test_dataloader = dict(dataset=dict(pipeline=_base_.ssd_test_pipeline))
