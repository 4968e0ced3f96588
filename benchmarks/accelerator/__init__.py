"""Runs training and generation beside PyTorch's, on an accelerator that may have no network.

`bundle.py` packs what such a machine lacks. `__main__.py`, `bench.py` and `parts.py` run there
before any of that is installed, and so import only the standard library. The other files are the
processes that a part starts, one after another, so that each has the device to itself.
"""
