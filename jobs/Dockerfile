# From the project's root: docker build -f jobs/Dockerfile -t cpfe-ray:0.2.0 .
# torch's Linux wheel brings its own CUDA libraries; the node supplies the driver.
FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY conf /src/conf
COPY cpfe_ray /src/cpfe_ray
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[nlp]" && useradd --create-home ray

USER ray
WORKDIR /home/ray
# With this file in its home, Ray does not ask cloud metadata addresses where it is.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled HF_HUB_DISABLE_TELEMETRY=1
