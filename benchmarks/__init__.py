"""What jobs/benchmark.py runs. Not part of the installed package."""
