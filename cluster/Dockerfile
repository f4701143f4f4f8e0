# From the repository's root: docker build -f cluster/Dockerfile -t vidray:1.3.0 .
# CUDA's libraries come from the wheels and the driver, so no CUDA base image is needed.
FROM python:3.12-slim-bookworm

# Without `video`, the container runtime does not mount NVDEC's libraries.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video

# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin

# The autoscaler on VMs sets workers up with ssh and rsync, and KubeRay's health probes need wget.
RUN apt-get update && apt-get install --yes --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/vidray
COPY pyproject.toml README.md ./
COPY vidray vidray
COPY jobs/materialize.py jobs/

# cuda12 for a driver older than 580, or a card older than Turing. boto3 is for the autoscaler on AWS.
ARG CUDA=cuda13
RUN pip install --no-cache-dir ".[${CUDA}]" "ray[default]==2.61.0" boto3 && python -m compileall -q vidray

# This compiles vidray's kernels. Nodes with another kind of processor than the builder's compile their own.
RUN vidray doctor
