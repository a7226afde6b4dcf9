"""`keyvet probe`: vet a reward function by giving it programs whose right verdict is known.

Every program (`programs`) answers one small task, whose answer key can be written in many layouts (`keys`). `hosts`
works out how the function is called, and `calibration` finds a way to present the task that the function understands.
`command` then has it score each program, and gives a `report`. The function runs in a child process (`server`), where
`reward_function` loads it, calls it and reads its scores.
"""
