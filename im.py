import gc
import runpy

gc.set_threshold(50000)
runpy.run_module("keyvet", run_name="__main__")
