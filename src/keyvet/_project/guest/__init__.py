"""What runs a project's tests, in the project's own interpreter. It must work on Python 3.8, and on pytest 7.

It is copied into the sandbox under another name, so its imports of itself are relative.
"""
