# The image of the chart's replicas, and of the pod tier's agent. See docs/kubernetes.md.
ARG BUILD_IMAGE=golang:1.26-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
# Static, since it is also the agent inside other images.
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /hotcell ./cmd/hotcell

FROM $BASE_IMAGE
# These are also what a sandbox of the `host` image has. `repo` needs git.
ARG PACKAGES="ca-certificates git"
# A privileged pod cannot forbid new privileges, so no program may grant any.
RUN apt-get update \
 && apt-get install -y --no-install-recommends $PACKAGES \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 65532 hotcell \
 && useradd --uid 65532 --gid 65532 --no-log-init --create-home --home-dir /var/lib/hotcell hotcell \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} +
COPY --from=build /hotcell /usr/local/bin/hotcell
ENV HOTCELL_HOME=/var/lib/hotcell/state
USER 65532:65532
EXPOSE 7070
ENTRYPOINT ["/usr/local/bin/hotcell"]
