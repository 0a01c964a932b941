NFPM_VERSION := v2.48.0
HELM_VERSION := 4.2.0
KUBE_VERSION := 1.34.3
ETCD_VERSION := 3.4.16
NFPM         := $(CACHE)/nfpm-$(NFPM_VERSION)/nfpm
HELM         := $(CACHE)/helm-$(HELM_VERSION)/bin/helm
KUBECTL      := $(CACHE)/kubernetes-$(KUBE_VERSION)-etcd-$(ETCD_VERSION)/bin/kubectl

DIST    ?= dist
ARCHES  ?= amd64 arm64
FORMATS ?= deb rpm

.PHONY: dist test-install test-shipped test-commands

# The Makefile's own VERSION may be a bare hash, which does not sort, so only one that was given is passed on.
dist: $(NFPM)
	NFPM='$(NFPM)' DIST='$(DIST)' ARCHES='$(ARCHES)' FORMATS='$(FORMATS)' \
		VERSION='$(if $(filter file,$(origin VERSION)),,$(VERSION))' deploy/packages/build

SHIPPED      := TestImage|TestComposeUp|TestChartInACluster|TestArm64Demo
COMMANDS     := TestTheManual|TestDNF
INSTALL_TEST  = PATH='$(dir $(HELM)):$(dir $(KUBECTL))':"$$PATH" go test -count=1 -tags deploy -timeout 30m

test-install: $(NFPM) $(HELM)
	$(INSTALL_TEST) -run '$(RUN)' -skip '$(SHIPPED)|$(COMMANDS)' ./test/install

# The image and Compose under podman, the chart on a real API server, and arm64 under qemu.
# It needs root on Debian, and fetches podman and qemu without installing them on this machine.
test-shipped: $(NFPM) $(HELM) $(KUBECTL)
	$(INSTALL_TEST) -run '$(if $(filter file,$(origin RUN)),$(SHIPPED),$(RUN))' ./test/install

# The manual's commands, typed as they are written on hosts of their own. It needs root on Debian.
test-commands: $(NFPM)
	$(INSTALL_TEST) -v -run '$(COMMANDS)' ./test/install

$(NFPM):
	GOBIN=$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

CONDA = micromamba create --quiet --yes --override-channels --channel conda-forge --prefix $(dir $(@D))

# Compiling Helm takes minutes.
$(HELM):
	if command -v micromamba >/dev/null; then $(CONDA) kubernetes-helm=$(HELM_VERSION); \
	else GOBIN=$(@D) go install helm.sh/helm/v4/cmd/helm@v$(HELM_VERSION); fi

$(KUBECTL):
	@command -v micromamba >/dev/null || { echo "Kubernetes and etcd come from conda-forge; install micromamba" >&2; exit 1; }
	$(CONDA) kubernetes-server=$(KUBE_VERSION) kubernetes-client=$(KUBE_VERSION) etcd=$(ETCD_VERSION)
