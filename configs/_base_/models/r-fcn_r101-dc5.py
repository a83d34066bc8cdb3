_base_ = 'faster-rcnn_r101-dc5.py'

model = dict(
    type='FasterRCNN',
    neck=dict(out_channels=1024),
    roi_head=dict(type='RFCNRoIHead', bbox_roi_extractor=None, bbox_head=dict(type='RFCNHead', in_channels=1024)),
    train_cfg=dict(rcnn=dict(sampler=dict(_delete_=True, type='HardExampleSampler', num=128))),
)
