# deploy/packages/build sets the variables.
name: saltweir
version: ${VERSION}
version_schema: none
release: "1"
arch: ${ARCH}
section: admin
maintainer: The saltweir project
description: |-
  Proxy between Salt minions and several Salt masters
  saltweir sends traffic only to live masters, shields them from overload, and
  traces every request and auth.

contents:
  - {src: "${STAGE}/out/saltweir_${VERSION}_linux_${ARCH}", dst: /usr/bin/saltweir, expand: true, file_info: {mode: 0755}}
  - {src: deploy/systemd/saltweir.service, dst: /usr/lib/systemd/system/saltweir.service, file_info: {mode: 0644}}
  - {src: deploy/keepalived/saltweir-pair.service, dst: /usr/lib/systemd/system/saltweir-pair.service, file_info: {mode: 0644}}
  - {src: "${STAGE}/data", dst: /usr/share/saltweir, type: tree, expand: true}
  - {src: "${STAGE}/doc", dst: /usr/share/doc/saltweir, type: tree, expand: true}
  - {src: "${STAGE}/completion.bash", dst: /usr/share/bash-completion/completions/saltweir, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/completion.fish", dst: /usr/share/fish/vendor_completions.d/saltweir.fish, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/completion.zsh", dst: /usr/share/zsh/vendor-completions/_saltweir, packager: deb, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/completion.zsh", dst: /usr/share/zsh/site-functions/_saltweir, packager: rpm, expand: true, file_info: {mode: 0644}}

scripts:
  postinstall: deploy/packages/postinstall
  preremove: deploy/packages/preremove
  postremove: deploy/packages/postremove

overrides:
  deb:
    depends: [passwd]
    recommends: [ca-certificates]
    suggests: [keepalived]
  rpm:
    depends: [/usr/sbin/useradd, util-linux]

rpm:
  buildhost: localhost
