Format: 1
Models: []
