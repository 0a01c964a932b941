version: "2"

run:
  tests: true
  build-tags: [deploy]
  timeout: 10m
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        below-the-proxy:
          list-mode: lax
          files:
            - "**/health/**"
            - "**/discovery/**"
            - "**/internal/salt/zmtp/**"
            - "**/internal/salt/envelope/**"
            - "**/internal/sock/**"
          deny:
            - pkg: github.com/saltweir/saltweir/proxy
              desc: health, discovery and the wire packages know nothing of the proxy
        data-path:
          list-mode: lax
          files:
            - "${base-path}/proxy/**"
            - "!$test"
          deny:
            - pkg: github.com/saltweir/saltweir/telemetry
              desc: &reader the proxy says what happened in package report's types, and imports none of their readers
            - {pkg: github.com/saltweir/saltweir/internal/observe/roster, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/observe/journal, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/observe/findings, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/observe/readiness, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/state/store, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/observe/offenders, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/observe/notify, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/observe/unseal, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/observe/jobs, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/ha/pair, desc: *reader}
            - {pkg: github.com/saltweir/saltweir/internal/api/admin, desc: *reader}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
