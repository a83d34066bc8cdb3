# regionlets-small with the head that won the head study (docs/study.md).
_base_ = 'roialign-small.py'

model = dict(
    roi_head=dict(
        type='TwoPassRoIHead', bbox_roi_extractor=dict(output_size=5, box_scale=1.5), bbox_head=dict(roi_feat_size=5)
    )
)
