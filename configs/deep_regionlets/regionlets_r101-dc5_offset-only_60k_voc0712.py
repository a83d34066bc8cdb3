_base_ = 'regionlets_r101-dc5_60k_voc0712.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(transform='offset', gate=None)))
