Collections:
  - Name: recipes
    README: configs/recipes/README.md
Models:
  - Name: regionlets-small
    In Collection: recipes
    Config: configs/recipes/regionlets-small.py
  - Name: regionlets-medium
    In Collection: recipes
    Config: configs/recipes/regionlets-medium.py
  - Name: regionlets-large
    In Collection: recipes
    Config: configs/recipes/regionlets-large.py
  - Name: roialign-small
    In Collection: recipes
    Config: configs/recipes/roialign-small.py
  - Name: regionlets-demo
    In Collection: recipes
    Config: configs/recipes/regionlets-demo.py
