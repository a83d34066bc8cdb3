_base_ = ['../_base_/models/faster-rcnn_r18-c4.py', '../_base_/decoupled-training.py']

model = dict(train_cfg=dict(rpn_proposal=dict(nms_pre=12000, max_per_img=2000)))
