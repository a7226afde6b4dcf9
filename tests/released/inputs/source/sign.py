def sign(x):
    return None
