def sign(x):
    return max(-1, min(1, x))
