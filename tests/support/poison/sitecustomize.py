"""On a process's path, this makes FFmpeg's demuxer crash, hang or spoil CUDA on files that end in a poison word."""

import ctypes
import importlib.machinery
import os
import sys


def spoil_cuda():
    import cupy

    cupy.RawKernel('extern "C" __global__ void stray(int* place) { *place = 1; }', "stray")((1,), (1,), (8,))


POISONS = {
    b"SPOIL": spoil_cuda,
    b"CRASH": lambda: ctypes.string_at(0),
    b"SLEEP": lambda: ctypes.CDLL(None).sleep(9999),
    b"FROZE": lambda: ctypes.PyDLL(None).sleep(9999),  # holds the interpreter's lock
}


class PoisonAv:
    def find_spec(self, name, path, target=None):
        if name != "av":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_poison(av):
            execute(av)
            real_open = av.open

            def poisoned_open(file, mode="r", *arguments, **options):
                if os.environ.get("POISON_EVERY_VIDEO"):
                    raise RuntimeError("no decoder starts here")
                if mode == "r" and hasattr(file, "read"):
                    file.seek(-5, os.SEEK_END)
                    POISONS.get(file.read(5), tuple)()
                    file.seek(0)
                return real_open(file, mode, *arguments, **options)

            av.open = poisoned_open

        spec.loader.exec_module = execute_and_poison
        return spec


sys.meta_path.insert(0, PoisonAv())
