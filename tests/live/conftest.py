import os

# torch's threads spin while they wait for each other, which on a busy machine makes them many times slower than one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
