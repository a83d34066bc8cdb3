Format: 1
Import:
  - configs/recipes/metafile.yml
