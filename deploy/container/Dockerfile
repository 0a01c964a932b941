# From the top of the tree:
#   docker build -f deploy/container/Dockerfile --build-arg VERSION="$(deploy/packages/version)" -t saltweir .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o out/saltweir ./cmd/saltweir
# All else that saltweir reads: authorities for HTTPS, zones for TZ, and its user's name. The demo needs /tmp.
RUN mkdir -p out/state out/root/etc/ssl/certs out/root/usr/share && mkdir -m 1777 out/root/tmp && \
    cp /etc/ssl/certs/ca-certificates.crt out/root/etc/ssl/certs && cp -R /usr/share/zoneinfo out/root/usr/share && \
    printf 'root:x:0:0::/:\nsaltweir:x:65532:65532::/var/lib/saltweir:\n' >out/root/etc/passwd

FROM scratch
COPY --from=build /src/out/root /
COPY --from=build /src/out/saltweir /usr/bin/saltweir
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /src/out/state /var/lib/saltweir
# Kubernetes can enforce runAsNonRoot only for a number.
USER 65532:65532
ENV PATH=/usr/bin
VOLUME /var/lib/saltweir
EXPOSE 4505 4506 4580
ENTRYPOINT ["/usr/bin/saltweir"]
CMD ["run", "--config", "/etc/saltweir/saltweir.yaml"]
