"""Named summaries of bags, made from their cells and their ordered rows."""
