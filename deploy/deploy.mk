NFPM_VERSION := v2.48.0
HELM_VERSION := v4.3.2
NFPM         := $(CACHE)/nfpm-$(NFPM_VERSION)/nfpm
HELM         := $(CACHE)/helm-$(HELM_VERSION)/helm

DIST    ?= dist
ARCHES  ?= amd64 arm64
FORMATS ?= deb rpm

.PHONY: dist test-install

# The Makefile's own VERSION may be a bare hash, which does not sort, so only one that was given is passed on.
dist: $(NFPM)
	NFPM='$(NFPM)' DIST='$(DIST)' ARCHES='$(ARCHES)' FORMATS='$(FORMATS)' \
		VERSION='$(if $(filter file,$(origin VERSION)),,$(VERSION))' deploy/packages/build

test-install: $(NFPM) $(HELM)
	PATH='$(dir $(HELM))':"$$PATH" go test -count=1 -tags deploy -timeout 30m -run '$(RUN)' ./test/install

$(NFPM):
	GOBIN=$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(HELM):
	GOBIN=$(@D) go install helm.sh/helm/v4/cmd/helm@$(HELM_VERSION)
