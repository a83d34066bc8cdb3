# The baseline: regionlets-small with RoIAlign.
_base_ = 'regionlets-small.py'

model = dict(
    roi_head=dict(
        bbox_roi_extractor=dict(_delete_=True, type='RoIAlignExtractor', out_channels=128, featmap_strides=[8, 16, 32]),
        bbox_head=dict(roi_feat_size=7),
    )
)
