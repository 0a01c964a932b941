# Prometheus alert rules for saltweir. The runbook has a section for each.
#
# Saltweirs whose targets differ only in `instance` and `pod` are taken to serve one fleet, and what they both see
# raises one alert. Give each fleet a job or a target label of its own.
groups:
  - name: saltweir-masters
    rules:
      # Draining a pool's only master, as in a lane of one, is how that master is patched.
      - alert: SaltweirNoLiveMaster
        expr: |
          saltweir_pool_ready == 0
          unless ignoring (instance, pod) (
            count without (master) (saltweir_master_drained) == 1
            and sum without (master) (saltweir_master_drained) == 1
          )
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: Pool {{ $labels.pool }} on {{ $labels.instance }} has no master to serve its minions.
          description: Bring any one master back, or enable a drained one.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#no_live_master
          # Most alerts have no instance, so this finds a saltweir whose target labels agree with the alert's.
          view_url: &view >-
            {{- $agree := "" }}
            {{- range $name, $value := $labels }}{{ if ne $name "__name__" }}
            {{- $agree = printf "%s%s=~%q," $agree $name (printf `\Q%s\E|` $value) }}{{ end }}{{ end }}
            {{- with printf "saltweir_build_info{%s}" $agree | query | sortByLabel "instance" -}}
            http://{{ . | first | label "instance" }}/#/
            {{- if $labels.master }}masters?master={{ urlquery $labels.master }}&pool={{ urlquery $labels.pool }}
            {{- else if $labels.code }}?finding={{ $labels.code }}{{ end }}{{ end }}

      # Here and below, a drain on either saltweir counts: someone is at work on that master.
      - alert: SaltweirMasterDown
        expr: |
          min without (instance, pod) (saltweir_master_up unless saltweir_master_draining == 1) == 0
          unless max without (instance, pod) (saltweir_master_drained) == 1
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: Master {{ $labels.master }} of pool {{ $labels.pool }} is down.
          description: Run `saltweir status` for the reason, and bring it back.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_down
          view_url: *view

      # A drained master counts as cover. The finding tells a pool of one master from a lane of one, which needs none.
      - alert: SaltweirNoStandby
        expr: |
          min without (instance, pod) (
            count without (master) (
              (saltweir_master_up == 1 unless saltweir_master_draining == 1)
              or (saltweir_master_up and ignoring (instance, pod) saltweir_master_drained == 1)
            ) < 2
            and saltweir_pool_ready == 1
            and (
              count without (master) (saltweir_master_up) > 1
              or (saltweir_pool_ready and ignoring (pool, code, severity) saltweir_findings{code="no_standby"} > 0)
            )
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} has no standby.
          description: One more failure cuts its minions off. Mend or add a master.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#no_standby
          view_url: *view

      # Not saltweir_standby_ready, which is also 0 while idle minions are merely unchecked.
      - alert: SaltweirStandbyNotReady
        expr: |
          max without (instance, pod, result) (saltweir_standby_minions{result="not_accepted"}) > 0
          unless max without (instance, pod) (saltweir_master_drained) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Standby {{ $labels.master }} has not accepted {{ $value }} of the minions of pool {{ $labels.pool }}.
          description: A failover would leave them out. `saltweir readiness` names them.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#standby_not_ready
          view_url: *view

      # A passive saltweir that was not told of a drain fails over when that master stops, and moves nobody.
      - alert: SaltweirFailover
        expr: |
          max without (instance, pod) (
            sum without (planned) (increase(saltweir_failovers_total{planned="false"}[10m])) > 0
            unless (
              max_over_time(saltweir_subscribers[10m]) == 0
              and ignoring (instance, pod, master) max_over_time(saltweir_master_drained[10m]) == 1
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} lost a master and moved its minions in the last 10 minutes.
          description: Unless the masters are linked, run jobs on the one that `saltweir status` calls active.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#failover
          view_url: *view

      - alert: SaltweirMasterFlapping
        expr: |
          max without (instance, pod, state) (increase(saltweir_master_transitions_total{state="down"}[10m])) >= 3
          unless max without (instance, pod) (max_over_time(saltweir_master_drained[10m])) == 1
        labels:
          severity: warning
        annotations:
          summary: Master {{ $labels.master }} of pool {{ $labels.pool }} has gone down three times in 10 minutes.
          description: Drain it, then look for a restart loop, a lack of memory or a lossy network.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_flapping
          view_url: *view

      - alert: SaltweirMasterDegraded
        expr: |
          max without (instance, pod) (saltweir_master_degraded) == 1
          unless max without (instance, pod) (saltweir_master_drained) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Some workers of master {{ $labels.master }} never answer.
          description: Look in its log for a pillar or returner that hangs, then restart it.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_degraded
          view_url: *view

      # A master has one queue, which each pool that lists it reports.
      - alert: SaltweirMasterSaturated
        expr: |
          max without (instance, pod, pool) (saltweir_master_queued_requests) > 0
          unless max without (instance, pod, pool) (saltweir_master_drained) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Requests have been queueing for master {{ $labels.master }} for 5 minutes.
          description: See `saltweir top` for who is asking, and `saltweir advise` for how many workers it needs.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_saturated
          view_url: *view

      # A passive saltweir delivers no job, so one counts only if no saltweir delivered any. They are scraped at
      # different moments, hence the wait. Only the finding knows a syndic's copy of a job that did run.
      - alert: SaltweirJobUnheard
        expr: |
          max without (instance, pod, pool, outcome) (increase(saltweir_publishes_total{outcome="no_minions"}[10m])) > 0
          unless max without (instance, pod, pool, outcome) (increase(saltweir_publishes_total{outcome!="no_minions"}[10m])) > 0
          unless max without (instance, pod, pool) (max_over_time(saltweir_master_drained[10m])) == 1
          unless ignoring (master) max without (instance, pod, code, severity) (max_over_time(saltweir_findings{code="job_unheard"}[10m])) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A job was published on master {{ $labels.master }}, where no minion listens.
          description: Run it again on the active master.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#job_unheard
          view_url: *view

      - alert: SaltweirMasterDrained
        expr: max without (instance, pod) (saltweir_master_drained) == 1
        for: 1d
        labels:
          severity: info
        annotations:
          summary: Master {{ $labels.master }} of pool {{ $labels.pool }} has been drained for a day.
          description: It is no standby until you run `saltweir enable`.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_drained
          view_url: *view

      - alert: SaltweirStaleDNS
        expr: max without (instance, pod) (saltweir_dns_stale) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The name {{ $labels.name }} of pool {{ $labels.pool }} does not resolve.
          description: Its last addresses are still used, and a change would go unnoticed.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#stale_dns
          view_url: *view

  - name: saltweir-minions
    rules:
      # Pending and rejected keys are the master's answer, and findings of their own.
      - alert: SaltweirSignInsFailing
        expr: |
          (
            sum without (instance, pod, result) (increase(saltweir_auth_total{result=~"error|abandoned|full"}[5m])) >= 5
          ) / sum without (instance, pod, result) (increase(saltweir_auth_total{result!~"pending|rejected"}[5m])) > 0.25
          unless max without (instance, pod) (min_over_time(saltweir_pool_ready[5m])) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of auths to pool {{ $labels.pool }} fail.'
          description: Run `saltweir traces failed` for the reason.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#sign_ins_failing
          view_url: *view

      - alert: SaltweirRequestsFailing
        expr: |
          (
            sum without (instance, pod, kind, outcome) (
              increase(saltweir_requests_total{kind=~"encrypted|pillar", outcome=~"error|abandoned"}[5m])
            ) >= 5
          ) / sum without (instance, pod, kind, outcome) (increase(saltweir_requests_total{kind=~"encrypted|pillar"}[5m])) > 0.1
          unless max without (instance, pod) (min_over_time(saltweir_pool_ready[5m])) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of requests to pool {{ $labels.pool }} fail or go unanswered.'
          description: Returns and pillars are being lost. Run `saltweir traces failed` for the reason.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#requests_failing
          view_url: *view

      # Saltweirs that serve one pool share its minions, so they add up. Lanes each carry every minion, so they do not.
      # Not the roster, which lists no tcp minion, and after a takeover only those that have since made a request.
      - record: fleet:saltweir_subscribers:sum
        expr: max without (pool) (sum without (instance, pod) (saltweir_subscribers))

      # The median, because both saltweirs of a pair count a minion for a moment after a takeover.
      # tcp minions are disconnected while there is no master, which is another rule's matter.
      - alert: SaltweirManyMinionsLost
        expr: |
          quantile_over_time(0.5, fleet:saltweir_subscribers:sum[1h]) - fleet:saltweir_subscribers:sum >= 3
          and fleet:saltweir_subscribers:sum < 0.8 * quantile_over_time(0.5, fleet:saltweir_subscribers:sum[1h])
          unless max without (instance, pod, pool) (saltweir_pool_ready) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | printf "%.0f" }} minions are gone, which is over a fifth of the fleet.'
          description: Run `saltweir minions --state absent`, and look for what they have in common.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#many_minions_lost
          view_url: *view

  # What minions get, as `saltweir status` tells it.
  - name: saltweir-verdict
    rules:
      # One saltweir of several may lose all its minions to the others.
      - alert: SaltweirMinionsVanished
        expr: |
          max without (instance, pod, code, severity) (saltweir_findings{code="minions_vanished"}) > 0
          unless min without (pool) (sum without (instance, pod) (saltweir_subscribers)) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A pool has a master, but every minion has vanished.
          description: Check the way from the minions to saltweir. `saltweir status` names the pool.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#minions_vanished
          view_url: *view

      - alert: SaltweirMinionsRefused
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="minions_refused"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The active master refuses minions that were served before.
          description: Accept their keys there, or move the pool. `saltweir status` names them.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#minions_refused
          view_url: *view

      - alert: SaltweirMinionsShutOut
        expr: sum without (code, severity) (saltweir_findings{code="minions_shut_out"}) > 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The saltweir at {{ $labels.instance }} shuts minions out.
          description: It is out of descriptors, or at another limit. `saltweir status` says which.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#minions_shut_out
          view_url: *view

      - alert: SaltweirActiveWrongKey
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="active_wrong_key"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Minions refuse the key of the active master.
          description: Drain it, and give it the key pair that they know.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#active_wrong_key
          view_url: *view

      - alert: SaltweirActiveBadLoad
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="active_bad_load"}) > 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The active master refuses every request, and no other can take over.
          description: Compare its clock with those of the minions.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#active_bad_load
          view_url: *view

      - alert: SaltweirMasterBadLoad
        expr: |
          max without (instance, pod, pool, fault) (saltweir_master_fault{fault="bad_load"}) == 1
          unless max without (instance, pod, pool) (saltweir_master_drained) == 1
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: Master {{ $labels.master }} refuses the requests of minions that have just authenticated.
          description: Compare its clock with those of the minions, and see its request_server_ttl.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_bad_load
          view_url: *view

      - alert: SaltweirAuthWorkersStalled
        expr: |
          max without (instance, pod, pool, fault) (saltweir_master_fault{fault="auth_workers"}) == 1
          unless max without (instance, pod, pool) (saltweir_master_drained) == 1
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: Master {{ $labels.master }} answers no auth.
          description: Look at the workers that take _auth, then restart it.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#auth_workers_stalled
          view_url: *view

      - alert: SaltweirSlowRequests
        expr: |
          max without (instance, pod, pool, fault) (saltweir_master_fault{fault="slow_requests"}) == 1
          unless max without (instance, pod, pool) (saltweir_master_drained) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Slow requests may have taken every worker of master {{ $labels.master }}.
          description: A move would not help. `saltweir status` names the minions that sent them.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#slow_requests
          view_url: *view

      - alert: SaltweirKeptRequestsDropped
        expr: sum without (instance, pod, outcome) (increase(saltweir_kept_outcomes_total{outcome=~"refused|too_old|no_room"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} has dropped requests that it kept for a master.
          description: Returns or events are lost. `saltweir status` says whose.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#kept_requests_dropped
          view_url: *view

      - alert: SaltweirTransfersCut
        expr: sum without (instance, pod, direction) (increase(saltweir_transfers_cut_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} lost a master in the middle of a file transfer.
          description: Repeat the transfer, or check the file. `saltweir status` names the minions.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#transfers_cut
          view_url: *view

      - alert: SaltweirStateRewritten
        expr: sum without (code, severity) (saltweir_findings{code="state_rewritten"}) > 0
        labels:
          severity: warning
        annotations:
          summary: The state folder of the saltweir at {{ $labels.instance }} was deleted.
          description: It was written anew from memory. Find out what deleted it.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#state_rewritten
          view_url: *view

  # The findings have waited out a restart already, and leave out a master that is down or drained.
  - name: saltweir-link
    rules:
      - alert: SaltweirLinkDown
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="link_down"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The link to a live master is down, so a standby is going cold.
          description: '`saltweir status` names the master, and says what to do.'
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#link_down
          view_url: *view

      - alert: SaltweirMirrorFailing
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="mirror_failing"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A master cannot copy the state of another.
          description: '`saltweir status` gives the cause.'
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#mirror_failing
          view_url: *view

      - alert: SaltweirStandbyBehind
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="standby_behind"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A standby has not caught up with the serving master.
          description: A failover now would lose what it lacks. `saltweir status` says how far behind it is.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#standby_behind
          view_url: *view

      - alert: SaltweirKeysNotShared
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="keys_not_shared"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A master does not share keys, so a failover makes every minion auth again.
          description: '`saltweir status` gives the cause.'
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#keys_not_shared
          view_url: *view

      - alert: SaltweirMirrorKindsDiffer
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="mirror_kinds_differ"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The masters mirror different kinds of state.
          description: Give each the same saltweir:mirror settings.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#mirror_kinds_differ
          view_url: *view

      - alert: SaltweirKeyConflict
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="key_conflict"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The masters disagree on a minion's key.
          description: On the master that is right, run `salt-run saltweir.settle ID`.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#key_conflict
          view_url: *view

      - alert: SaltweirMassDeletion
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="mass_deletion"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: One master has deleted many keys at once, and the others keep them.
          description: Confirm or undo it with `salt-run saltweir.settle`.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#mass_deletion
          view_url: *view

      - alert: SaltweirMastersDrifted
        expr: max without (instance, pod, code, severity) (saltweir_findings{code="masters_drifted"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Two masters serve different files or settings.
          description: '`saltweir drift` lists the differences.'
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#masters_drifted
          view_url: *view

  - name: saltweir-itself
    rules:
      # A target is known for a saltweir by what it served in the last day, or else by its job's name.
      # No other rule looks at a job's name.
      - alert: SaltweirGone
        expr: |
          up == 0
          and on (job, instance) (last_over_time(saltweir_build_info[1d]) or up{job=~".*saltweir.*"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The saltweir at {{ $labels.instance }} does not answer Prometheus.
          description: Unless another has taken over, its minions are cut off.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#saltweir_gone

      # Service discovery drops a target that is gone, which leaves no `up` to be 0.
      - alert: SaltweirNotScraped
        expr: |
          (group by (job) (last_over_time(saltweir_build_info[1h])) unless on (job) up)
          or (absent(last_over_time(saltweir_build_info[1h])) unless on () ALERTS{alertname="SaltweirGone"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus has no saltweir to scrape{{ with $labels.job }} in job {{ . }}{{ end }}.
          description: No other alert about it can fire. See whether it runs, then Prometheus's targets.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#not_scraped

      - alert: SaltweirSpansDropped
        expr: increase(saltweir_spans_dropped_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The saltweir at {{ $labels.instance }} keeps dropping spans.
          description: Minions are not affected. See whether the collector is up and keeps pace.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#spans_dropped
          view_url: *view

      - alert: SaltweirCertificateExpiring
        expr: saltweir_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels:
          severity: '{{ if lt $value 172800.0 }}critical{{ else }}warning{{ end }}'
        annotations:
          summary: Certificate {{ $labels.file }} on {{ $labels.instance }} has less than 14 days left.
          description: Replace the file. No restart is needed.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#certificate_expiring
          view_url: *view

      # Every finding that has no rule above, with the finding's own severity.
      - alert: SaltweirFinding
        expr: |
          saltweir_findings{
            severity!="info",
            code!~"no_live_master|master_down|no_standby|standby_not_ready|master_flapping|master_degraded",
            code!~"job_unheard|stale_dns|spans_dropped|certificate_expiring|state_rewritten",
            code!~"minions_vanished|many_minions_lost|minions_refused|minions_shut_out|active_wrong_key|active_bad_load",
            code!~"master_bad_load|auth_workers_stalled|slow_requests|kept_requests_dropped|transfers_cut",
            code!~"link_down|mirror_failing|standby_behind|mirror_kinds_differ|keys_not_shared|key_conflict|mass_deletion|masters_drifted"
          } > 0
        for: 3m
        annotations:
          summary: The saltweir at {{ $labels.instance }} reports {{ $labels.code }}.
          description: Run `saltweir status` there for the details and the remedy.
          runbook_url: file:///usr/share/doc/saltweir/runbook.md#{{ $labels.code }}
          view_url: *view
