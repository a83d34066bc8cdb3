"""What stock mmcv, mmengine and mmdet lack on current PyTorch: one file for each gap."""
