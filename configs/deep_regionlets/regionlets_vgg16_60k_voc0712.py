_base_ = '../comparisons/faster-rcnn_vgg16_60k_voc0712.py'

model = dict(
    roi_head=dict(bbox_roi_extractor=dict(type='RegionletRoIExtractor'), bbox_head=dict(roi_feat_size=4, trunk=None))
)
