"""Two-stage detection in PyTorch alone, on padded tensors.

No shape depends on a value and nothing loops over images, so a pass never waits for a GPU, and can be recorded,
compiled or exported whole. A slot that holds nothing is marked by a mask, or by a score of -1.

Shapes: ``B`` images, ``G`` objects, ``N`` candidates (anchors or proposals), ``S`` samples, ``R`` RoIs, ``C`` classes.
A box is ``x1, y1, x2, y2`` and a size is ``width, height``, in pixels of the network's input.
"""
