"""Measure many files: check that they belong together, share them out, and pool their numbers.

`ensemble` does that for any `Quantity`. Each kind of quantity has a file, which `quantities` lists.
"""
