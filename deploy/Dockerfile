# From the repository's root: docker build -f deploy/Dockerfile -t tickmesh .
FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# A program with games of its own names its main package here.
ARG MAIN=./cmd/tickmesh
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /out/tickmesh "$MAIN" && mkdir /out/data

FROM scratch
# For an outside NATS or a collector with a public certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/tickmesh /usr/local/bin/tickmesh
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV PATH=/usr/local/bin TICKMESH_DATA=/data
EXPOSE 7450/udp 7451 7946 7946/udp 4222 6222
ENTRYPOINT ["tickmesh"]
CMD ["serve"]
