_base_ = '../comparisons/faster-rcnn_r101-dc5_60k_voc07pp12.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(type='RegionletRoIExtractor'), bbox_head=dict(roi_feat_size=4)))
