"""The report of one run, as HTML, Markdown and CSV."""
