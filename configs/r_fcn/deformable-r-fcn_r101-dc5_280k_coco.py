_base_ = 'r-fcn_r101-dc5_280k_coco.py'

model = dict(
    backbone=dict(
        dcn=dict(type='DeformableConv'),
        stage_with_dcn=(False, False, False, True),
        init_cfg=dict(fresh=['conv_offset']),
    ),
    roi_head=dict(bbox_head=dict(type='DeformableRFCNHead')),
)
