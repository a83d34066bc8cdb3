_base_ = [
    '../_base_/models/ssd512_vgg16.py',
    '../_base_/datasets/voc0712.py',
    '../_base_/schedules/120k.py',
    '../_base_/runtime.py',
]

# Without the expansion augmentation.
ssd_train_pipeline = [step for step in _base_.ssd_train_pipeline if step.type != 'Expand']
train_dataloader = dict(
    batch_size=32,
    dataset=dict(
        datasets=[dict(part, pipeline=ssd_train_pipeline) for part in _base_.train_dataloader.dataset.datasets]
    ),
)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.ssd_test_pipeline))
