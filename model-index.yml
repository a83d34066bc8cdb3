Format: 1
Import:
  - configs/recipes/metafile.yml
  - configs/deep_regionlets/metafile.yml
  - configs/decoupled/metafile.yml
  - configs/comparisons/metafile.yml
