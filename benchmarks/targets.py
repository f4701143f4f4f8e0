"""How many times as fast as its best peer vidray is meant to be, on a GPU host with 16 cores."""

# By table and row. For any other row it is 1.
TARGETS = {
    ("job", "dense"): 1.1,
    ("job", "long"): 6.5,
    ("job", "web"): 1.6,
    ("job", "phone"): 1.1,
    ("job", "segments"): 1.1,
    ("job", "glance"): 1.1,
    ("job", "short, on the cores"): 1.05,
    ("job", "avi"): 1.05,
    ("job", "avi, on the cores"): 1.05,
    ("loader", "web, window"): 1.6,
    ("loader", "short, window"): 1.1,
    ("loader", "avi, spread"): 0.85,
    ("one video", "10 s at 360p, on the GPU"): 1.3,
    ("one video", "10 s at 1080p, on the GPU"): 2,
    ("one video", "20 minutes at 720p, on the cores"): 2,
    ("one video", "20 minutes at 720p, on the GPU"): 3,
}
