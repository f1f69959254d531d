# Build from the repository's root:  docker build -f docker/Dockerfile -t sutler .
# With the programs that some features run:  add --target tools

# Any image with Rust, a C compiler, a static glibc 2.36 or newer, and CA roots.
ARG BUILDER=rust:1.95-bookworm
# For the target `tools`: any Debian or Ubuntu, and any image with /usr/local/bin/tofu.
ARG TOOLS_BASE=debian:trixie-slim
ARG TOFU_IMAGE=ghcr.io/opentofu/opentofu:1.11-minimal

FROM ${BUILDER} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
# `cargo rustc` gives these flags to the last link alone, so no --target is needed on any architecture.
# Packed relocations save 2.5 MB. An older glibc cannot start with them, which the last line would show.
# Folding identical functions saves 1.3 MB, where Rust links with lld.
RUN if [ "$(uname -m)" = x86_64 ]; then fold=-Clink-arg=-Wl,--icf=all; fi \
 && cargo rustc --locked --profile "$PROFILE" --package sutler --bin sutler -- \
      -C target-feature=+crt-static -C strip=symbols -C link-arg=-Wl,-z,pack-relative-relocs $fold \
 && if [ "$PROFILE" = dev ]; then folder=debug; else folder=$PROFILE; fi \
 && mkdir -p /out/data \
 && cp "target/$folder/sutler" /out/sutler \
 && /out/sutler --version

FROM scratch AS minimal
LABEL org.opencontainers.image.title="Sutler" \
      org.opencontainers.image.description="A service control plane for Open Service Brokers" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/sutler /usr/local/bin/
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV SUTLER_LISTEN=0.0.0.0:8480 SUTLER_DATA_DIR=/data
WORKDIR /data
VOLUME /data
EXPOSE 8480
HEALTHCHECK --interval=5s --timeout=10s --start-period=60s CMD ["sutler", "healthcheck"]
ENTRYPOINT ["sutler"]
CMD ["serve"]

FROM ${TOFU_IMAGE} AS tofu

# OpenTofu fetches modules with git. The databases' clients dump and load data.
FROM ${TOOLS_BASE} AS tools
LABEL org.opencontainers.image.title="Sutler" \
      org.opencontainers.image.description="A service control plane for Open Service Brokers" \
      org.opencontainers.image.licenses="Apache-2.0"
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates git mariadb-client postgresql-client \
 && rm -rf /var/lib/apt/lists/* \
 && echo 'sutler:x:65532:65532::/tmp:/usr/sbin/nologin' >>/etc/passwd
COPY --from=tofu /usr/local/bin/tofu /usr/local/bin/
COPY --from=build /out/sutler /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV SUTLER_LISTEN=0.0.0.0:8480 SUTLER_DATA_DIR=/data
WORKDIR /data
VOLUME /data
EXPOSE 8480
HEALTHCHECK --interval=5s --timeout=10s --start-period=60s CMD ["sutler", "healthcheck"]
ENTRYPOINT ["sutler"]
CMD ["serve"]

# The last stage is the default.
FROM minimal
