# `make image` cross-compiles into dist/image and uses that as the context. Nothing is pulled and
# nothing runs in the build, so any machine can make either architecture.
FROM scratch
ARG TARGETARCH
ARG VERSION
LABEL org.opencontainers.image.title="lustre-agent" \
      org.opencontainers.image.description="Loads, configures, mounts and watches Lustre on a node" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.source="https://github.com/lustre-agent/lustre-agent" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY linux_${TARGETARCH}/ /
ENV PATH=/
# The controller runs as this user. The DaemonSet asks for root.
USER 65532:65532
ENTRYPOINT ["/lustre-agent"]
