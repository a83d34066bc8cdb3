_base_ = 'r-fcn_r101-dc5.py'

model = dict(
    roi_head=dict(bbox_head=dict(type='DPFCNHead')),
    train_cfg=dict(rcnn=dict(sampler=dict(type='RandomSampler', pos_fraction=0.25))),
)
