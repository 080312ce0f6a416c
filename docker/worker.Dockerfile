# A worker for NVIDIA GPUs. From the repository's root:
#   docker build -f docker/worker.Dockerfile -t radixq-worker .
# PyTorch's wheels bring the CUDA libraries, and the container runtime brings the driver.
FROM python:3.11-slim-trixie

# Triton compiles a small launcher in C for each kernel. Tini reaps a lost engine's maskers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev tini \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[worker,postgres]"
COPY docker/on-free-gpu /usr/local/bin/
RUN useradd --create-home --uid 1000 radixq && install -d -o 1000 /cache
USER 1000

# Some clusters, such as GKE's, mount the driver in /usr/local/nvidia and do not tell the linker.
ENV HF_HOME=/cache/huggingface \
    HF_HUB_DISABLE_PROGRESS_BARS=1 \
    TRITON_CACHE_DIR=/cache/triton \
    XDG_CACHE_HOME=/cache \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["tini", "-s", "--", "on-free-gpu", "radixq"]
CMD ["worker"]
