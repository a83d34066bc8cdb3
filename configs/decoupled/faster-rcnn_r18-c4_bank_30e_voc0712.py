_base_ = 'faster-rcnn_r18-c4_30e_voc0712.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(type='GaussianBankRoIExtractor', normalize=False)))
