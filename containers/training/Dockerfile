# The workflow in a container. From the checkout:
#
#     docker build -f containers/training/Dockerfile -t proofshield .
#     docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/project" proofshield run

# Any Debian or Ubuntu image whose python3 is 3.11 or later.
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

# PyTorch's name for a build: `cpu`, or a CUDA version such as `cu130`.
ARG TORCH=cpu
# Further options for pip, such as `--no-index --find-links /wheels` with a mounted directory.
ARG PIP_OPTIONS=""
COPY constraints.txt /source/
RUN pip install --no-cache-dir --constraint /source/constraints.txt ${PIP_OPTIONS} \
    --index-url "https://download.pytorch.org/whl/${TORCH}" --no-deps torch
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt ${PIP_OPTIONS} /source

RUN useradd --uid 1000 proofshield && install --directory --owner proofshield /project
# A user whom the image does not know needs a name and a place for caches too.
ENV HOME=/tmp USER=proofshield
USER 1000
WORKDIR /project
ENTRYPOINT ["proofshield"]
