_base_ = 'regionlets_vgg16_60k_voc0712.py'

model = dict(test_cfg=dict(rcnn=dict(nms=dict(type='soft_nms', method='linear', min_score=0.001))))
