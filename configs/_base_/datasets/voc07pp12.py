# "07++12": VOC2007 test is trained on too, so nothing is left to validate on.
# Testing writes the files for the VOC2012 server.
_base_ = 'voc0712.py'

train_dataloader = dict(
    dataset=dict(
        datasets=[
            *_base_.train_dataloader.dataset.datasets,
            dict(_base_.train_dataloader.dataset.datasets[0], split='test'),
        ]
    )
)
val_dataloader = val_cfg = val_evaluator = None
test_dataloader = dict(dataset=dict(data_root=_base_.data_root + 'VOC2012'))
test_evaluator = dict(_delete_=True, type='VOCSubmission')
