# A head that neither report has: each proposal is moved onto its object, then read with its context. See docs/study.md.
_base_ = 'faster-rcnn_r101-dc5_enlarged-box_60k_voc0712.py'

model = dict(
    roi_head=dict(type='TwoPassRoIHead', bbox_roi_extractor=dict(output_size=5), bbox_head=dict(roi_feat_size=5))
)
