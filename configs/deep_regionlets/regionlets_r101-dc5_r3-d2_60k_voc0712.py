_base_ = 'regionlets_r101-dc5_60k_voc0712.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(regions=3, density=2), bbox_head=dict(roi_feat_size=3)))
