"""What stock mmcv and mmengine lack on current PyTorch: one file for each gap."""
