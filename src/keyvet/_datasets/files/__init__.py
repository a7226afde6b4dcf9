"""Each type of file becomes rows, with what is needed to write them back."""
