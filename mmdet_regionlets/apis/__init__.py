"""The verbs. Each is a function here, a ``regionlets`` command, and for some a script in ``tools/``."""
