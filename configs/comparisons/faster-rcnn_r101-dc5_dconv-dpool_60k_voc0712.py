_base_ = 'faster-rcnn_r101-dc5_dconv_60k_voc0712.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(type='DeformableRoIExtractor')))
