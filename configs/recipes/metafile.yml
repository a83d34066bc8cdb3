Models:
  - Name: regionlets-demo
    Config: configs/recipes/regionlets-demo.py
  - Name: regionlets-large
    Config: configs/recipes/regionlets-large.py
  - Name: regionlets-medium
    Config: configs/recipes/regionlets-medium.py
  - Name: regionlets-small
    Config: configs/recipes/regionlets-small.py
  - Name: roialign-small
    Config: configs/recipes/roialign-small.py
