"""The first GPU's facts, from the driver's own library. Starting nvidia-smi again and again would disturb a job."""

import ctypes

from vidray.video.cuda.card import ask_nvml, free_bytes, nvdec_busy_share, nvml_handle


def name() -> str:
    text = ctypes.create_string_buffer(96)
    ask_nvml("nvmlDeviceGetName", nvml_handle(0), text, len(text))
    return text.value.decode()


def free_memory() -> int:
    return free_bytes(0) or 0


def decoder_percent() -> float:
    return 100 * (nvdec_busy_share(0) or 0)
