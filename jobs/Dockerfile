# From the project's root: docker build -f jobs/Dockerfile -t cpfe-ray:0.4.0 .
#
# torch's wheel brings its own CUDA libraries, and the node supplies the driver. The default wheel
# is built for CUDA 13: it needs driver 580 or later, and a T4 or newer card (no V100). For an older
# one, add --build-arg TORCH_INDEX=URL, with PyTorch's package index for CUDA 12.6.
FROM python:3.11-slim

# torch compiles some CUDA operations at their first use. KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

ARG TORCH_INDEX
COPY pyproject.toml constraints.txt README.md LICENSE /src/
RUN if [ -n "$TORCH_INDEX" ]; then \
    pip install --no-cache-dir --index-url "$TORCH_INDEX" "$(grep '^torch==' /src/constraints.txt)"; fi
COPY conf /src/conf
COPY cpfe_ray /src/cpfe_ray
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[nlp]" && useradd --create-home ray

# GKE mounts the driver here, and tells no program about it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

USER ray
WORKDIR /home/ray
# With this file in its home, Ray does not ask cloud metadata addresses where it is.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled HF_HUB_DISABLE_TELEMETRY=1
ENV RAY_worker_niceness=0 RAY_idle_worker_killing_time_threshold_ms=60000
