"""A stored session as Markdown, as one HTML page, or as an ATIF trajectory."""
