version: "2"

run:
  tests: true
  build-tags: [integration, deploy, controls]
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
        # Imports run down this list: cli, daemon, api, observe, proxy, salt, netio.
        daemon:
          list-mode: lax
          files:
            - "${base-path}/internal/daemon/**"
            - "!$test"
          deny:
            - {pkg: github.com/saltweir/saltweir/internal/cli, desc: &upward imports run one way; see the rules in .golangci.yml}
            - {pkg: github.com/saltweir/saltweir/internal/sim, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/test, desc: *upward}
        # The pair, in ha, is both a source for the API and a client of it.
        api:
          list-mode: lax
          files:
            - "${base-path}/internal/api/**"
            - "${base-path}/internal/ha/**"
            - "!$test"
          deny:
            - {pkg: github.com/saltweir/saltweir/internal/cli, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/internal/daemon, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/internal/sim, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/test, desc: *upward}
        # Readers of reports, and what they keep on disk.
        observe:
          list-mode: lax
          files:
            - "${base-path}/internal/observe/**"
            - "${base-path}/internal/state/**"
            - "${base-path}/telemetry/**"
            - "!$test"
          deny:
            - {pkg: github.com/saltweir/saltweir/internal/cli, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/internal/daemon, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/internal/api, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/internal/ha, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/internal/sim, desc: *upward}
            - {pkg: github.com/saltweir/saltweir/test, desc: *upward}
        # The proxy says what happened in the types of report, and imports none of their readers.
        proxy:
          list-mode: lax
          files:
            - "${base-path}/proxy/**"
            - "!$test"
          allow:
            - github.com/saltweir/saltweir/proxy
            - github.com/saltweir/saltweir/health
            - github.com/saltweir/saltweir/discovery
            - github.com/saltweir/saltweir/config
            - github.com/saltweir/saltweir/report
            - github.com/saltweir/saltweir/internal/salt
            - github.com/saltweir/saltweir/internal/netio
          deny:
            - {pkg: github.com/saltweir/saltweir/, desc: *upward}
        # These know nothing of the proxy.
        below-the-proxy:
          list-mode: lax
          files:
            - "${base-path}/health/**"
            - "${base-path}/discovery/**"
            - "${base-path}/config/**"
            - "${base-path}/report/**"
            - "${base-path}/internal/settings/**"
            - "${base-path}/internal/salt/**"
            - "${base-path}/internal/sim/**"
            - "!$test"
          allow:
            - github.com/saltweir/saltweir/config
            - github.com/saltweir/saltweir/report
            - github.com/saltweir/saltweir/internal/salt
            - github.com/saltweir/saltweir/internal/netio
            - github.com/saltweir/saltweir/internal/settings
            - github.com/saltweir/saltweir/internal/sim
          deny:
            - {pkg: github.com/saltweir/saltweir/, desc: *upward}
        # Connections know nothing of Salt.
        netio:
          list-mode: lax
          files:
            - "${base-path}/internal/netio/**"
            - "!$test"
          allow:
            - github.com/saltweir/saltweir/report
            - github.com/saltweir/saltweir/internal/netio
          deny:
            - {pkg: github.com/saltweir/saltweir/, desc: *upward}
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
