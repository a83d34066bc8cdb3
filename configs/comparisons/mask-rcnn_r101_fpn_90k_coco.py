_base_ = [
    'mmdet::_base_/models/mask-rcnn_r50_fpn.py',
    '../_base_/datasets/coco-trainval.py',
    '../_base_/schedules/90k.py',
    '../_base_/runtime.py',
]

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint='hf://timm/resnet101.tv_in1k')))
train_pipeline = [
    dict(step, with_mask=True) if step.type == 'LoadAnnotations' else step for step in _base_.train_pipeline
]
train_dataloader = dict(
    batch_size=16,
    dataset=dict(datasets=[dict(part, pipeline=train_pipeline) for part in _base_.train_dataloader.dataset.datasets]),
)
