"""From images and videos to detections, and from those to files.

`sources` lists what there is to look at, `streaming` keeps a `detector` busy with it, and `results` hands what was
found to the caller and to a `folder`.
"""
