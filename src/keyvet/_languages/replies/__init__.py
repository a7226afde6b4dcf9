"""Cut a model's reply into blocks of code.

`fences` reads Markdown's code fences, for any language. `special_tokens` removes what a chat template leaves behind.
`blocks` drops the model's reasoning, and finds the code even where fences are missing or unpaired. Those two tell code
from prose by Python's rules. Each language then makes a whole program of the blocks, as `python/replies` does.
"""
