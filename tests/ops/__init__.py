from devtools import literal as literal
