# For `ray job submit --runtime-env`, on nodes that have only Ray. vidray's own code comes with --working-dir.
# With a driver older than 580 or a card older than Turing, replace the last four lines with the cuda12 extra of pyproject.toml.
pip:
  - av>=18,<20
  - chardet>=7.4
  - fsspec>=2026.1
  - llvmlite>=0.45
  - numba>=0.62,<0.69
  - numpy>=2
  - pillow>=10.1
  - psutil>=6
  - pyarrow>=20
  - pysubs2>=1.8
  - pyyaml>=6
  - ray[data]>=2.49
  - s3fs>=2026.1
  - simplejpeg>=1.8
  - tqdm>=4.66
  - typing-extensions>=4.12
  - xxhash>=3.4
  - PyNvVideoCodec>=3.0,<4
  - cupy-cuda13x>=14
  - nvidia-cuda-nvrtc>=13,<14
  - nvidia-cuda-runtime>=13,<14
