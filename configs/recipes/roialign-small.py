# The baseline: regionlets-small with RoIAlign.
_base_ = 'regionlets-small.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(type='RoIAlignExtractor'), bbox_head=dict(roi_feat_size=7)))
