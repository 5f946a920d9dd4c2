# From the top of the checkout:  docker build -f deploy/Dockerfile -t sideclaw .

# deploy/build-image puts a folder in the place of this stage, and so pulls nothing.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -tags grpcnotrace -o /sideclaw \
    -ldflags "-s -w -X github.com/sideclaw/sideclaw/internal/version.stamp=$VERSION" ./cmd/sideclaw
WORKDIR /empty

FROM scratch
COPY --from=build /sideclaw /usr/local/bin/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# The one place that sideclaw writes to. A new Docker volume mounted here takes over its owner.
COPY --from=build --chown=65532:65532 /empty /var/lib/sideclaw
ENV PATH=/usr/local/bin HOME=/var/lib/sideclaw SIDECLAW_STATE_DIR=/var/lib/sideclaw
USER 65532:65532
ENTRYPOINT ["sideclaw"]
CMD ["serve"]
