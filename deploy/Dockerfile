# From the top of the checkout:  docker build -f deploy/Dockerfile -t sideclaw .
# deploy/build-image makes the same image without pulling any other.

# The stage that supplies the binary and the root certificates.
ARG FILES=source

FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS source
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /sideclaw \
    -ldflags "-s -w -X github.com/sideclaw/sideclaw/internal/version.stamp=$VERSION" ./cmd/sideclaw

FROM scratch AS prebuilt
COPY sideclaw /
COPY ca-certificates.crt /etc/ssl/certs/

FROM $FILES AS files
WORKDIR /empty

FROM scratch
COPY --from=files /sideclaw /usr/local/bin/
COPY --from=files /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# The one place that sideclaw writes to. A new volume mounted here takes over its owner.
COPY --from=files --chown=65532:65532 /empty /var/lib/sideclaw
ENV PATH=/usr/local/bin HOME=/var/lib/sideclaw SIDECLAW_STATE_DIR=/var/lib/sideclaw
USER 65532:65532
ENTRYPOINT ["sideclaw"]
CMD ["serve"]
