def sign(x):
    return x
