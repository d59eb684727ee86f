# deja with its model and ONNX Runtime. docs/deployment.md says how to run it.

# Both bases must be Debian or Ubuntu, of one release: the binary links to its glibc and OpenSSL.
ARG BUILDER_BASE=rust:1.95-bookworm
ARG RUNTIME_BASE=debian:bookworm-slim

FROM ${BUILDER_BASE} AS builder
# pip is how `deja setup` gets ONNX Runtime. The rest builds librdkafka.
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates g++ libssl-dev make pkg-config python3-pip zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN cargo build --release --locked --features kafka \
    && install target/release/deja /usr/local/bin/deja
RUN DEJA_EMBEDDER_DOWNLOAD_DIR=/usr/local/share/deja deja setup

FROM ${RUNTIME_BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 libstdc++6 tzdata zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 deja \
    && useradd --uid 10001 --gid deja --no-log-init --home-dir /var/lib/deja --shell /usr/sbin/nologin deja \
    && install -d -o deja -g deja -m 0750 /var/lib/deja
COPY LICENSE-APACHE LICENSE-MIT /usr/local/share/doc/deja/
COPY --from=builder /usr/local/share/deja /usr/local/share/deja
COPY --from=builder /usr/local/bin/deja /usr/local/bin/deja

ENV DEJA_DATA_DIR=/var/lib/deja \
    DEJA_EMBEDDER_DOWNLOAD_DIR=/usr/local/share/deja \
    DEJA_EMBEDDER_OFFLINE=true \
    DEJA_HTTP_LISTEN=0.0.0.0:7341
# As numbers, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Fails the build if this base lacks a library, or this user cannot load the model. It must leave
# nothing in the home folder, which every new volume starts as a copy of.
RUN HOME=/tmp deja setup && find /tmp -mindepth 1 -delete

VOLUME /var/lib/deja
EXPOSE 7341
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["deja", "health"]
ENTRYPOINT ["deja"]
CMD ["run"]
