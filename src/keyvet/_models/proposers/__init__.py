"""Ask a model, or anything that stands in for one, for candidates. Nothing here can give a verdict."""
