"""The names in an output folder that both the readers of data and the writers of results must know."""

# The file by which keyvet knows one of its own output folders.
MANIFEST = ".keyvet.json"
# The data as it is written back, and the problem packages.
DATA = "data"
PACKAGES = "packages"
