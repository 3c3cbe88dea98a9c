# The daemon's image, compiled from source by a container engine. From the repository's root:
#
#   docker build -f build/Dockerfile .
#
# `make image` gives an image with the same layout and needs no engine.

# The compiler runs natively and cross-compiles, which is far faster than compiling under emulation.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG BUILDARCH
ARG TARGETARCH
RUN set -eu; \
    [ "$TARGETARCH" != "$BUILDARCH" ] || exit 0; \
    case $TARGETARCH in \
      amd64) gnu=x86_64 debian=amd64 ;; \
      arm64) gnu=aarch64 debian=arm64 ;; \
      ppc64le) gnu=powerpc64le debian=ppc64el ;; \
      s390x) gnu=s390x debian=s390x ;; \
      *) echo "unsupported architecture $TARGETARCH" >&2; exit 1 ;; \
    esac; \
    apt-get update; \
    apt-get install -y --no-install-recommends "gcc-$(echo $gnu | tr _ -)-linux-gnu" "libc6-dev-$debian-cross"; \
    rustup target add "$gnu-unknown-linux-gnu"

WORKDIR /src
COPY . .
ARG KUBE_GIT_VERSION
ARG KUBE_GIT_COMMIT
ARG KUBE_GIT_TREE_STATE
ARG KUBE_GIT_MAJOR
ARG KUBE_GIT_MINOR
ARG SOURCE_DATE_EPOCH
RUN KUBE_BUILD_PLATFORMS="linux/$TARGETARCH" hack/build.sh cmd/olm-controller-manager && \
    install -D -t /rootfs/usr/local/bin "_output/local/bin/linux/$TARGETARCH/olm-controller-manager" && \
    install -D -m 0644 -t /rootfs/etc build/rootfs/etc/* && \
    install -d -m 1777 /rootfs/tmp

FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS helm
ARG TARGETARCH
WORKDIR /src
COPY hack hack
RUN install -D "$(hack/tools.sh --helm-for "linux/$TARGETARCH")" /rootfs/usr/local/bin/helm

# Helm is the first layer, which stays the same from one release of the daemon to the next.
FROM scratch
COPY --from=helm /rootfs/ /
COPY --from=build /rootfs/ /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/olm-controller-manager"]
