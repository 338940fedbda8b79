# From the top of the checkout: docker build -f deployments/Dockerfile -t downspout .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH VERSION
# The image pins its own toolchain, which may be older than the one that go.mod names.
ENV GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
      -ldflags "-s -w -X github.com/downspout-go/downspout/service.release=$VERSION" -o /out/downspout ./cmd/downspout \
 && mkdir /out/data

# Certificates, time zones, /tmp and a user; no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/downspout /usr/bin/downspout
COPY --from=build --chown=65532:65532 /out/data /var/lib/downspout
USER 65532:65532
# The config's default state, ./state, so lies in the volume.
WORKDIR /var/lib/downspout
VOLUME /var/lib/downspout
# Beyond loopback, log contents are served only with DOWNSPOUT_HTTP_TOKEN.
ENV DOWNSPOUT_HTTP_LISTEN=:9464
EXPOSE 9464
ENTRYPOINT ["/usr/bin/downspout"]
CMD ["run", "-c", "/etc/downspout/downspout.yaml"]
