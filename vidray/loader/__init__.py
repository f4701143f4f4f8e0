"""Batches straight from videos, for a training loop.

sampler.py plans each epoch. prefetcher.py sends its samples to worker processes, and gathers them into batches.
A worker (decoding.py) runs the clip stream for each sample, into a slot of shared memory (ring.py).
"""
