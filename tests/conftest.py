import os

# Tests run in parallel, and their networks are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
