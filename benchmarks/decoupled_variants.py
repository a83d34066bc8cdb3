"""Does each variant of the second report learn? python -m benchmarks.decoupled_variants BCCD_FOLDER

One short schedule for all, from ImageNet weights. Run it again to go on; finished runs are only read.
"""

import argparse
import json
from pathlib import Path

import mmdet_regionlets
from mmdet_regionlets.run_folder import last_checkpoint

from .measure import print_header, print_row

STEPS = 600
SCHEDULE = {
    'train_cfg': dict(_delete_=True, type='IterBasedTrainLoop', max_iters=STEPS),
    'train_dataloader.batch_size': 1,
    'train_dataloader.sampler.type': 'InfiniteSampler',
    'train_dataloader.num_workers': 0,
    **dict.fromkeys(['val_dataloader', 'val_cfg', 'val_evaluator']),
    'train_dataloader.dataset.pipeline.2.scale': (320, 240),
    'optim_wrapper.optimizer': dict(_delete_=True, type='AdamW', lr=1e-4, fused=True),
    'param_scheduler': [
        dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=20),
        dict(type='CosineAnnealingLR', by_epoch=False, eta_min_ratio=0.01),
    ],
    'auto_scale_lr.enable': False,
    'default_hooks.checkpoint': dict(by_epoch=False, interval=STEPS, save_best=None),
    'default_hooks.logger.log_metric_by_epoch': False,
    'log_processor.by_epoch': False,
    'model.rpn_head.anchor_generator.scales': [1.3, 3.2, 6],
    'model.train_cfg.rpn_proposal': dict(nms_pre=1000, max_per_img=300),
    'model.train_cfg.rcnn.sampler': dict(num=24, pos_fraction=0.5),
}
TESTING = {
    'test_dataloader.num_workers': 0,
    'test_dataloader.dataset.pipeline.1.scale': (320, 240),
    'model.test_cfg.rpn': dict(nms_pre=1000, max_per_img=100, nms=dict(iou_threshold=0.7)),
    'model.test_cfg.rcnn.nms.iou_threshold': 0.5,
}
VARIANTS = {
    'baseline': ('faster-rcnn_r18-c4', {}),
    'separate': ('decoupled_r18-c4', {}),
    'separate-naive': ('decoupled_r18-c4_naive', {}),
    'separate-bank': ('decoupled_r18-c4_bank', {}),
    'separate-bank-normalised': ('decoupled_r18-c4_bank', {'model.roi_head.cls_roi_extractor.normalize': True}),
    'same-bank': ('faster-rcnn_r18-c4_bank', {}),
    'same-bank-normalised': ('faster-rcnn_r18-c4_bank', {'model.roi_head.bbox_roi_extractor.normalize': True}),
    'vgg16': ('faster-rcnn_vgg16', {}),
    'vgg16-multi-kernel-biased-loss': ('faster-rcnn_vgg16_multi-kernel-biased-loss', {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data')
    parser.add_argument('--only', nargs='+', choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/decoupled-variants'))
    args = parser.parse_args()
    scores = {}
    for name in args.only:
        (config, own), run = VARIANTS[name], args.work_dir / name
        if not last_checkpoint(run):
            options = dict(work_dir=run, resume=True, amp=True, cfg_options=SCHEDULE | own)
            mmdet_regionlets.train(f'{config}_30e_voc0712', args.data, **options)
        if not (result := run / 'metrics.json').exists():
            result.write_text(
                json.dumps(mmdet_regionlets.test(run, work_dir=run / 'test', amp=True, cfg_options=TESTING))
            )
        scores[name] = json.loads(result.read_text())
    keys = 'mAP50', 'mAP70', 'AP50/RBC', 'AP50/WBC', 'AP50/Platelets'
    print_header('variant', *keys)
    for name, row in scores.items():
        print_row(name, *(f'{100 * row[key]:.1f}' for key in keys))


if __name__ == '__main__':
    main()
