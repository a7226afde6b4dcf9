"""Write: results become files in the output folder."""
