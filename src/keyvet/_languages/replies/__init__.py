"""Cut a model's reply into blocks of code.

`fences` reads Markdown's code fences, for any language. `special_tokens` removes what a chat template leaves behind.
`blocks` drops the model's reasoning, and finds the code even where fences are missing or unpaired. Those two tell code
from prose by Python's rules. `python/replies` then makes a whole program of the blocks.

`choice` tells whether a reply is in another language, and takes out such a program.
"""
