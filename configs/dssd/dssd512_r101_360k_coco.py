_base_ = '../comparisons/ssd512_r101_expand_360k_coco.py'

model = dict(neck=dict(type='DSSDNeck'), bbox_head=dict(in_channels=(1024,) * 7))
