"""What the child process that compiles runs.

It is imported apart from tsnn_lab and uses only the standard library, to start quickly.
"""
