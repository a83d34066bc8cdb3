_base_ = 'regionlets_r101-dc5_60k_voc07pp12.py'

model = dict(test_cfg=dict(rcnn=dict(nms=dict(type='soft_nms', method='linear', min_score=0.001))))
