_base_ = 'decoupled_r18-c4_bank_30e_voc0712.py'

model = dict(roi_head=dict(cls_roi_extractor=dict(gamma=0.25)))
