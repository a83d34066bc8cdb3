"""``report.html``: one page without scripts or outside files, whose text the browser sets in its own fonts."""
