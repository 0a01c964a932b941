# Run by `make test-tools`, or by `promtool test rules` on this file. A sample is a minute.
# Each test also asks for ALERTS, so that no other rule fires unnoticed.
rule_files: [../prometheus/saltweir.rules.yml]
evaluation_interval: 1m
tests:
  - name: a master dies and comes back, and two saltweirs raise one alert
    interval: 1m
    input_series:
      - &scraped {series: 'saltweir_build_info{job="saltweir",instance="one"}', values: 1x1500}
      - &up {series: 'up{job="saltweir",instance="one"}', values: 1x1500}
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 1x1 0x9 1x20}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 0x30}
      - {series: 'saltweir_pool_ready{job="saltweir",instance="two",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="two",pool="p",master="a"}', values: 1x1 0x9 1x20}
      - {series: 'saltweir_master_drained{job="saltweir",instance="two",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="two",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="two",pool="p",master="b"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirMasterDown, exp_alerts: []}
      - eval_time: 3m
        alertname: SaltweirMasterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p, master: a}
            exp_annotations:
              summary: Master a of pool p is down.
              description: Run `saltweir status` for the reason, and bring it back.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_down
              view_url: http://one/#/masters?master=a&pool=p
      - {eval_time: 3m, alertname: SaltweirNoStandby, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirMasterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p, master: a}
            exp_annotations:
              summary: Master a of pool p is down.
              description: Run `saltweir status` for the reason, and bring it back.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_down
              view_url: http://one/#/masters?master=a&pool=p
      - eval_time: 8m
        alertname: SaltweirNoStandby
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p}
            exp_annotations:
              summary: Pool p has no standby.
              description: One more failure cuts its minions off. Mend or add a master.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#no_standby
              view_url: http://one/#/
      - {eval_time: 12m, alertname: SaltweirMasterDown, exp_alerts: []}
      - {eval_time: 12m, alertname: SaltweirNoStandby, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 1m, expr: &firing 'group by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 3m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMasterDown"}', value: 1}]}
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMasterDown"}', value: 1}, {labels: '{alertname="SaltweirNoStandby"}', value: 1}]}
      - {eval_time: 12m, expr: *firing, exp_samples: []}

  - name: a master is down for one saltweir only, and two others are left
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="c"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="c"}', values: 0x30}
      - {series: 'saltweir_pool_ready{job="saltweir",instance="two",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="two",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="two",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="two",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="two",pool="p",master="b"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="two",pool="p",master="c"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="two",pool="p",master="c"}', values: 0x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: SaltweirMasterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p, master: a}
            exp_annotations:
              summary: Master a of pool p is down.
              description: Run `saltweir status` for the reason, and bring it back.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_down
              view_url: http://one/#/masters?master=a&pool=p
      - {eval_time: 10m, alertname: SaltweirNoStandby, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMasterDown"}', value: 1}]}

  - name: a restart that one scrape sees is quiet
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 1 1 0 1x9}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 2m, alertname: SaltweirMasterDown, exp_alerts: []}
      - {eval_time: 3m, alertname: SaltweirMasterDown, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - {eval_time: 3m, expr: *firing, exp_samples: []}

  - name: a master that has left DNS is quiet
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_draining{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="c"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="c"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: SaltweirMasterDown, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}

  - name: a drained master pages nobody, even if only the active saltweir was told
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 1x1 0x29}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 0x30}
      - {series: 'saltweir_master_transitions_total{job="saltweir",instance="one",pool="p",master="a",state="down"}', values: 0+1x30}
      - {series: 'saltweir_master_degraded{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_queued_requests{job="saltweir",instance="one",pool="p",master="a"}', values: 4x30}
      - {series: 'saltweir_standby_minions{job="saltweir",instance="one",pool="p",master="a",result="not_accepted"}', values: 7x30}
      - {series: 'saltweir_publishes_total{job="saltweir",instance="one",pool="p",master="a",outcome="no_minions"}', values: 0+1x30}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="no_standby",severity="warning"}', values: 1x30}
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 9x30}
      - {series: 'saltweir_failovers_total{job="saltweir",instance="one",pool="p",planned="true"}', values: 0 1x29}
      - {series: 'saltweir_pool_ready{job="saltweir",instance="two",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="two",pool="p",master="a"}', values: 1x1 0x29}
      - {series: 'saltweir_master_drained{job="saltweir",instance="two",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="two",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="two",pool="p",master="b"}', values: 0x30}
      - {series: 'saltweir_master_transitions_total{job="saltweir",instance="two",pool="p",master="a",state="down"}', values: 0+1x30}
      - {series: 'saltweir_master_degraded{job="saltweir",instance="two",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_queued_requests{job="saltweir",instance="two",pool="p",master="a"}', values: 4x30}
      - {series: 'saltweir_standby_minions{job="saltweir",instance="two",pool="p",master="a",result="not_accepted"}', values: 7x30}
      - {series: 'saltweir_publishes_total{job="saltweir",instance="two",pool="p",master="a",outcome="no_minions"}', values: 0+1x30}
      - {series: 'saltweir_findings{job="saltweir",instance="two",code="no_standby",severity="warning"}', values: 1x30}
      - {series: 'saltweir_subscribers{job="saltweir",instance="two",pool="p"}', values: 0x30}
      - {series: 'saltweir_failovers_total{job="saltweir",instance="two",pool="p",planned="false"}', values: 0 0 1x28}
    alert_rule_test:
      - {eval_time: 3m, alertname: SaltweirFailover, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirMasterDown, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirNoStandby, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirMasterFlapping, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirMasterDegraded, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirMasterSaturated, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirStandbyNotReady, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirJobUnheard, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirFinding, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirMasterDrained, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: a drain is remembered after a day
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 1x1500}
    alert_rule_test:
      - {eval_time: 23h, alertname: SaltweirMasterDrained, exp_alerts: []}
      - eval_time: 24h1m
        alertname: SaltweirMasterDrained
        exp_alerts:
          - exp_labels: {severity: info, job: saltweir, pool: p, master: a}
            exp_annotations:
              summary: Master a of pool p has been drained for a day.
              description: It is no standby until you run `saltweir enable`.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_drained
              view_url: http://one/#/masters?master=a&pool=p
    promql_expr_test:
      - {eval_time: 23h, expr: *firing, exp_samples: []}
      - {eval_time: 24h1m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMasterDrained"}', value: 1}]}

  - name: falls during a drain are not flapping afterwards
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 1x5 0x20}
      - {series: 'saltweir_master_transitions_total{job="saltweir",instance="one",pool="p",master="a",state="down"}', values: 0+1x4 4x20}
    alert_rule_test:
      - {eval_time: 7m, alertname: SaltweirMasterFlapping, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: []}

  - name: the last master dies while the other is drained
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 1x1 0x9 1x9}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="b"}', values: 1x1 0x9 1x20}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirNoLiveMaster, exp_alerts: []}
      - eval_time: 10m
        alertname: SaltweirNoLiveMaster
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir, instance: one, pool: p}
            exp_annotations:
              summary: Pool p on one has no master to serve its minions.
              description: Bring any one master back, or enable a drained one.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#no_live_master
              view_url: http://one/#/
      - eval_time: 10m
        alertname: SaltweirMasterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p, master: b}
            exp_annotations:
              summary: Master b of pool p is down.
              description: Run `saltweir status` for the reason, and bring it back.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_down
              view_url: http://one/#/masters?master=b&pool=p
      - {eval_time: 10m, alertname: SaltweirNoStandby, exp_alerts: []}
      - {eval_time: 12m, alertname: SaltweirNoLiveMaster, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - {eval_time: 10m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirNoLiveMaster"}', value: 1}, {labels: '{alertname="SaltweirMasterDown"}', value: 1}]}
      - {eval_time: 12m, expr: *firing, exp_samples: []}

  - name: a pool whose names give no master at all
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 0x30}
    alert_rule_test:
      - eval_time: 2m
        alertname: SaltweirNoLiveMaster
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir, instance: one, pool: p}
            exp_annotations:
              summary: Pool p on one has no master to serve its minions.
              description: Bring any one master back, or enable a drained one.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#no_live_master
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirNoLiveMaster"}', value: 1}]}

  - name: lanes of one master need no standby, and one may be drained
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_pool_ready{job="saltweir",instance="two",pool="p"}', values: 0x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="two",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="two",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_auth_total{job="saltweir",instance="one",pool="p",result="abandoned"}', values: 0+9x30}
      - {series: 'saltweir_requests_total{job="saltweir",instance="one",pool="p",kind="encrypted",outcome="abandoned"}', values: 0+9x30}
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="q"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="q",master="b"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="q",master="b"}', values: 0x30}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="no_standby",severity="warning"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: SaltweirNoLiveMaster, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirNoStandby, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirSignInsFailing, exp_alerts: []}
      - {eval_time: 20m, alertname: SaltweirRequestsFailing, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: a failover pool of one master has no standby
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 1x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 0x30}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="no_standby",severity="warning"}', values: 1x30}
    alert_rule_test:
      - eval_time: 6m
        alertname: SaltweirNoStandby
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p}
            exp_annotations:
              summary: Pool p has no standby.
              description: One more failure cuts its minions off. Mend or add a master.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#no_standby
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 6m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirNoStandby"}', value: 1}]}

  - name: a standby leaves keys pending
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_standby_minions{job="saltweir",instance="one",pool="p",master="b",result="not_accepted"}', values: 2x20 0x9}
      - {series: 'saltweir_standby_minions{job="saltweir",instance="two",pool="p",master="b",result="not_accepted"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: SaltweirStandbyNotReady, exp_alerts: []}
      - eval_time: 16m
        alertname: SaltweirStandbyNotReady
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p, master: b}
            exp_annotations:
              summary: Standby b has not accepted 2 of the minions of pool p.
              description: A failover would leave them out. `saltweir readiness` names them.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#standby_not_ready
              view_url: http://one/#/masters?master=b&pool=p
      - {eval_time: 22m, alertname: SaltweirStandbyNotReady, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirStandbyNotReady"}', value: 1}]}
      - {eval_time: 22m, expr: *firing, exp_samples: []}

  - name: unchecked minions are quiet
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_standby_ready{job="saltweir",instance="one",pool="p",master="b"}', values: 0x30}
      - {series: 'saltweir_standby_minions{job="saltweir",instance="one",pool="p",master="b",result="unchecked"}', values: 50x30}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="standby_unchecked",severity="info"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: SaltweirStandbyNotReady, exp_alerts: []}
      - {eval_time: 30m, alertname: SaltweirFinding, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: both saltweirs fail over, which is one alert
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_failovers_total{job="saltweir",instance="one",pool="p",planned="false"}', values: 0 0 1x20}
      - {series: 'saltweir_failovers_total{job="saltweir",instance="two",pool="p",planned="false"}', values: 0 0 1x20}
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 9x30}
      - {series: 'saltweir_subscribers{job="saltweir",instance="two",pool="p"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirFailover, exp_alerts: []}
      - eval_time: 2m
        alertname: SaltweirFailover
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p}
            exp_annotations:
              summary: Pool p lost a master and moved its minions in the last 10 minutes.
              description: Unless the masters are linked, run jobs on the one that `saltweir status` calls active.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#failover
              view_url: http://one/#/
      - {eval_time: 13m, alertname: SaltweirFailover, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - {eval_time: 2m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirFailover"}', value: 1}]}
      - {eval_time: 13m, expr: *firing, exp_samples: []}

  - name: a failure during a drain of another master is a failover
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_failovers_total{job="saltweir",instance="one",pool="p",planned="false"}', values: 0 0 1x20}
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 9x30}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="c"}', values: 1x30}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="c"}', values: 1x30}
    alert_rule_test:
      - eval_time: 2m
        alertname: SaltweirFailover
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p}
            exp_annotations:
              summary: Pool p lost a master and moved its minions in the last 10 minutes.
              description: Unless the masters are linked, run jobs on the one that `saltweir status` calls active.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#failover
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirFailover"}', value: 1}]}

  - name: a planned move, and saltweir's restart after a failover, are quiet
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_failovers_total{job="saltweir",instance="one",pool="p",planned="true"}', values: 0 0 1x20}
      - {series: 'saltweir_failovers_total{job="saltweir",instance="one",pool="p",planned="false"}', values: 3 3 0x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: SaltweirFailover, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}

  - name: two falls seen by two saltweirs are not flapping, and a third is
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_master_transitions_total{job="saltweir",instance="one",pool="p",master="a",state="down"}', values: 0x10 1 1 2 2 3x20}
      - {series: 'saltweir_master_transitions_total{job="saltweir",instance="two",pool="p",master="a",state="down"}', values: 0x10 1 1 2 2 3x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: SaltweirMasterFlapping, exp_alerts: []}
      - eval_time: 15m
        alertname: SaltweirMasterFlapping
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p, master: a}
            exp_annotations:
              summary: Master a of pool p has gone down three times in 10 minutes.
              description: Drain it, then look for a restart loop, a lack of memory or a lossy network.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_flapping
              view_url: http://one/#/masters?master=a&pool=p
      - {eval_time: 26m, alertname: SaltweirMasterFlapping, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMasterFlapping"}', value: 1}]}
      - {eval_time: 26m, expr: *firing, exp_samples: []}

  - name: a master stays degraded
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_master_degraded{job="saltweir",instance="one",pool="p",master="a"}', values: 1x10 0x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: SaltweirMasterDegraded, exp_alerts: []}
      - eval_time: 6m
        alertname: SaltweirMasterDegraded
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p, master: a}
            exp_annotations:
              summary: Some workers of master a never answer.
              description: Look in its log for a pillar or returner that hangs, then restart it.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_degraded
              view_url: http://one/#/masters?master=a&pool=p
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 6m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMasterDegraded"}', value: 1}]}

  - name: a burst is quiet, and a lasting queue in two lanes is one alert
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_master_queued_requests{job="saltweir",instance="one",pool="p",master="a"}', values: 0 900 500 0 40x9}
      - {series: 'saltweir_master_queued_requests{job="saltweir",instance="one",pool="q",master="a"}', values: 0 900 500 0 40x9}
    alert_rule_test:
      - {eval_time: 6m, alertname: SaltweirMasterSaturated, exp_alerts: []}
      - eval_time: 10m
        alertname: SaltweirMasterSaturated
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, master: a}
            exp_annotations:
              summary: Requests have been queueing for master a for 5 minutes.
              description: See `saltweir top` for who is asking, and `saltweir advise` for how many workers it needs.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_saturated
              view_url: http://one/#/masters?master=a&pool=
    promql_expr_test:
      - {eval_time: 6m, expr: *firing, exp_samples: []}
      - {eval_time: 10m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMasterSaturated"}', value: 1}]}

  - name: a job on a standby is unheard
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_publishes_total{job="saltweir",instance="one",pool="p",master="b",outcome="no_minions"}', values: 0 1x20}
      - {series: 'saltweir_publishes_total{job="saltweir",instance="two",pool="p",master="b",outcome="no_minions"}', values: 0 1x20}
      - {series: 'saltweir_publishes_total{job="saltweir",instance="one",pool="p",master="a",outcome="delivered"}', values: 0+1x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="job_unheard",severity="warning"}', values: 0 1x9 0x10}
      - {series: 'saltweir_findings{job="saltweir",instance="two",code="job_unheard",severity="warning"}', values: 0x20}
    alert_rule_test:
      - eval_time: 4m
        alertname: SaltweirJobUnheard
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, master: b}
            exp_annotations:
              summary: A job was published on master b, where no minion listens.
              description: Run it again on the active master.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#job_unheard
              view_url: http://one/#/masters?master=b&pool=
      - {eval_time: 13m, alertname: SaltweirJobUnheard, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirJobUnheard"}', value: 1}]}
      - {eval_time: 13m, expr: *firing, exp_samples: []}

  - name: a syndic's copies of jobs are quiet
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_publishes_total{job="saltweir",instance="one",pool="p",master="b",outcome="no_minions"}', values: 0+1x20}
      - {series: 'saltweir_publishes_total{job="saltweir",instance="one",pool="p",master="a",outcome="delivered"}', values: 0+1x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="job_unheard",severity="warning"}', values: 0x20}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}

  - name: jobs that the passive saltweir delivers to nobody are quiet
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_publishes_total{job="saltweir",instance="one",pool="p",master="a",outcome="delivered"}', values: 0 0 1x20}
      - {series: 'saltweir_publishes_total{job="saltweir",instance="two",pool="p",master="a",outcome="no_minions"}', values: 0 1x20}
      - {series: 'saltweir_findings{job="saltweir",instance="two",code="job_unheard",severity="warning"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirJobUnheard, exp_alerts: []}
      - {eval_time: 5m, alertname: SaltweirJobUnheard, exp_alerts: []}
      - {eval_time: 5m, alertname: SaltweirFinding, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: []}

  - name: a name fails briefly, and then for long
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_dns_stale{job="saltweir",instance="one",pool="p",name="salt.example.org"}', values: 1 1 0 1x20}
    alert_rule_test:
      - {eval_time: 11m, alertname: SaltweirStaleDNS, exp_alerts: []}
      - eval_time: 14m
        alertname: SaltweirStaleDNS
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p, name: salt.example.org}
            exp_annotations:
              summary: The name salt.example.org of pool p does not resolve.
              description: Its last addresses are still used, and a change would go unnoticed.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#stale_dns
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - {eval_time: 14m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirStaleDNS"}', value: 1}]}

  - name: half of all sign-ins fail
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_auth_total{job="saltweir",instance="one",pool="p",result="accepted"}', values: 0+10x30}
      - {series: 'saltweir_auth_total{job="saltweir",instance="two",pool="p",result="abandoned"}', values: 0+10x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: SaltweirSignInsFailing, exp_alerts: []}
      - eval_time: 10m
        alertname: SaltweirSignInsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p}
            exp_annotations:
              summary: 50% of auths to pool p fail.
              description: Run `saltweir traces failed` for the reason.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#sign_ins_failing
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 10m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirSignInsFailing"}', value: 1}]}

  - name: a few failed sign-ins, and keys that are pending or rejected, are quiet
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_auth_total{job="saltweir",instance="one",pool="p",result="accepted"}', values: 0+100x30}
      - {series: 'saltweir_auth_total{job="saltweir",instance="one",pool="p",result="error"}', values: 0+10x30}
      - {series: 'saltweir_auth_total{job="saltweir",instance="one",pool="p",result="pending"}', values: 0+900x30}
      - {series: 'saltweir_auth_total{job="saltweir",instance="one",pool="p",result="rejected"}', values: 0+900x30}
      - {series: 'saltweir_auth_total{job="saltweir",instance="one",pool="q",result="error"}', values: 0+0.5x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: SaltweirSignInsFailing, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: a fifth of all requests are given up on
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_requests_total{job="saltweir",instance="one",pool="p",kind="encrypted",outcome="ok"}', values: 0+80x30}
      - {series: 'saltweir_requests_total{job="saltweir",instance="one",pool="p",kind="pillar",outcome="abandoned"}', values: 0+20x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: SaltweirRequestsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p}
            exp_annotations:
              summary: 20% of requests to pool p fail or go unanswered.
              description: Returns and pillars are being lost. Run `saltweir traces failed` for the reason.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#requests_failing
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirRequestsFailing"}', value: 1}]}

  - name: bad loads are routine
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_requests_total{job="saltweir",instance="one",pool="p",kind="encrypted",outcome="bad_load"}', values: 0+80x30}
      - {series: 'saltweir_requests_total{job="saltweir",instance="one",pool="p",kind="encrypted",outcome="abandoned"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: SaltweirRequestsFailing, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}

  - name: a third of a fleet that two saltweirs share is lost
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 45x60 15x60}
      - {series: 'saltweir_subscribers{job="saltweir",instance="two",pool="p"}', values: 45x121}
    alert_rule_test:
      - {eval_time: 60m, alertname: SaltweirManyMinionsLost, exp_alerts: []}
      - eval_time: 64m
        alertname: SaltweirManyMinionsLost
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir}
            exp_annotations:
              summary: 30 minions are gone, which is over a fifth of the fleet.
              description: Run `saltweir minions --state absent`, and look for what they have in common.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#many_minions_lost
              view_url: http://one/#/
      - {eval_time: 100m, alertname: SaltweirManyMinionsLost, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 60m, expr: *firing, exp_samples: []}
      - {eval_time: 64m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirManyMinionsLost"}', value: 1}]}
      - {eval_time: 100m, expr: *firing, exp_samples: []}

  - name: a tenth of a fleet, and two of a small one, are not many
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 100x60 90x9}
      - {series: 'saltweir_subscribers{job="small",instance="one",pool="p"}', values: 4x60 2x9}
    alert_rule_test:
      - {eval_time: 65m, alertname: SaltweirManyMinionsLost, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 65m, expr: *firing, exp_samples: []}

  - name: tcp minions that wait for a drained master are not lost
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 90x60 0x9}
      - {series: 'saltweir_pool_ready{job="saltweir",instance="one",pool="p"}', values: 1x60 0x9}
      - {series: 'saltweir_master_up{job="saltweir",instance="one",pool="p",master="a"}', values: 1x70}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="a"}', values: 0x59 1x10}
    alert_rule_test:
      - {eval_time: 65m, alertname: SaltweirManyMinionsLost, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 65m, expr: *firing, exp_samples: []}

  - name: a takeover loses nobody, though the new roster is empty
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 90x61 0x20}
      - {series: 'saltweir_subscribers{job="saltweir",instance="two",pool="p"}', values: 0x60 90x21}
      - {series: 'saltweir_minions_present{job="saltweir",instance="one"}', values: 90x61 0x20}
      - {series: 'saltweir_minions_present{job="saltweir",instance="two"}', values: 0x82}
    alert_rule_test:
      - {eval_time: 64m, alertname: SaltweirManyMinionsLost, exp_alerts: []}
      - {eval_time: 70m, alertname: SaltweirManyMinionsLost, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 64m, expr: *firing, exp_samples: []}
      - {eval_time: 70m, expr: *firing, exp_samples: []}

  - name: minions that lose one saltweir's lane are still present
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 90x60 0x20}
      - {series: 'saltweir_subscribers{job="saltweir",instance="two",pool="q"}', values: 90x81}
    alert_rule_test:
      - {eval_time: 65m, alertname: SaltweirManyMinionsLost, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 65m, expr: *firing, exp_samples: []}

  - name: a saltweir is gone, whatever its job is called
    interval: 1m
    input_series:
      - {series: 'up{job="apps",instance="one"}', values: 1x4 0x99}
      - {series: 'saltweir_build_info{job="apps",instance="one"}', values: 1x4 stale}
      - {series: 'up{job="apps",instance="db"}', values: 0x99}
    alert_rule_test:
      - {eval_time: 5m, alertname: SaltweirGone, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirGone
        exp_alerts:
          - exp_labels: {severity: critical, job: apps, instance: one}
            exp_annotations:
              summary: The saltweir at one does not answer Prometheus.
              description: Unless another has taken over, its minions are cut off.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#saltweir_gone
      - eval_time: 90m
        alertname: SaltweirGone
        exp_alerts:
          - exp_labels: {severity: critical, job: apps, instance: one}
            exp_annotations:
              summary: The saltweir at one does not answer Prometheus.
              description: Unless another has taken over, its minions are cut off.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#saltweir_gone
      - {eval_time: 90m, alertname: SaltweirNotScraped, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirGone"}', value: 1}]}
      - {eval_time: 90m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirGone"}', value: 1}]}

  - name: a saltweir that never answered is known by its job
    interval: 1m
    input_series:
      - {series: 'up{job="saltweir",instance="one"}', values: 0x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: SaltweirGone
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir, instance: one}
            exp_annotations:
              summary: The saltweir at one does not answer Prometheus.
              description: Unless another has taken over, its minions are cut off.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#saltweir_gone
      - {eval_time: 10m, alertname: SaltweirNotScraped, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirGone"}', value: 1}]}

  - name: service discovery drops the last saltweir
    interval: 1m
    input_series:
      - {series: 'up{job="saltweir",instance="one"}', values: 1x4 stale}
      - {series: 'saltweir_build_info{job="saltweir",instance="one"}', values: 1x4 stale}
    alert_rule_test:
      - {eval_time: 8m, alertname: SaltweirNotScraped, exp_alerts: []}
      - eval_time: 11m
        alertname: SaltweirNotScraped
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir}
            exp_annotations:
              summary: Prometheus has no saltweir to scrape in job saltweir.
              description: No other alert about it can fire. See whether it runs, then Prometheus's targets.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#not_scraped
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirNotScraped"}', value: 1}]}

  - name: a pod that is replaced is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="saltweir",instance="one"}', values: 1x4 stale}
      - {series: 'saltweir_build_info{job="saltweir",instance="one"}', values: 1x4 stale}
      - {series: 'up{job="saltweir",instance="two"}', values: _x6 1x20}
      - {series: 'saltweir_build_info{job="saltweir",instance="two"}', values: _x6 1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: SaltweirNotScraped, exp_alerts: []}
      - {eval_time: 15m, alertname: SaltweirGone, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}

  - name: the rules are loaded, and no saltweir is scraped
    interval: 1m
    input_series:
      - {series: 'up{job="apps",instance="db"}', values: 1x30}
    alert_rule_test:
      - eval_time: 6m
        alertname: SaltweirNotScraped
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus has no saltweir to scrape.
              description: No other alert about it can fire. See whether it runs, then Prometheus's targets.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#not_scraped
    promql_expr_test:
      - {eval_time: 6m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirNotScraped"}', value: 1}]}

  - name: spans are dropped once, and then for long
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_spans_dropped_total{job="saltweir",instance="one"}', values: 0 500x19 500+10x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: SaltweirSpansDropped, exp_alerts: []}
      - eval_time: 35m
        alertname: SaltweirSpansDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, instance: one}
            exp_annotations:
              summary: The saltweir at one keeps dropping spans.
              description: Minions are not affected. See whether the collector is up and keeps pace.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#spans_dropped
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - {eval_time: 35m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirSpansDropped"}', value: 1}]}

  - name: a certificate comes within 14 days of its end, and then within two
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_certificate_expiry_timestamp_seconds{job="saltweir",instance="one",pool="p",file="/etc/saltweir/cert.pem"}', values: 1210200x15 86400x9 9000000x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: SaltweirCertificateExpiring, exp_alerts: []}
      - eval_time: 11m
        alertname: SaltweirCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, instance: one, pool: p, file: /etc/saltweir/cert.pem}
            exp_annotations:
              summary: Certificate /etc/saltweir/cert.pem on one has less than 14 days left.
              description: Replace the file. No restart is needed.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#certificate_expiring
              view_url: http://one/#/
      - eval_time: 20m
        alertname: SaltweirCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir, instance: one, pool: p, file: /etc/saltweir/cert.pem}
            exp_annotations:
              summary: Certificate /etc/saltweir/cert.pem on one has less than 14 days left.
              description: Replace the file. No restart is needed.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#certificate_expiring
              view_url: http://one/#/
      - {eval_time: 30m, alertname: SaltweirCertificateExpiring, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirCertificateExpiring"}', value: 1}]}
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirCertificateExpiring"}', value: 1}]}
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: a finding with no rule of its own keeps its severity and has its own section
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="standby_wrong_key",severity="critical"}', values: 0 1x9 0x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: SaltweirFinding, exp_alerts: []}
      - eval_time: 5m
        alertname: SaltweirFinding
        exp_alerts:
          - exp_labels: {job: saltweir, instance: one, code: standby_wrong_key, severity: critical}
            exp_annotations:
              summary: The saltweir at one reports standby_wrong_key.
              description: Run `saltweir status` there for the details and the remedy.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#standby_wrong_key
              view_url: http://one/#/?finding=standby_wrong_key
      - {eval_time: 12m, alertname: SaltweirFinding, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirFinding"}', value: 1}]}
      - {eval_time: 12m, expr: *firing, exp_samples: []}

  - name: vanished minions are told, until another saltweir has them
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="minions_vanished",severity="critical"}', values: 0 0 1x28}
      - {series: 'saltweir_subscribers{job="saltweir",instance="one",pool="p"}', values: 2 0x29}
      - {series: 'saltweir_subscribers{job="saltweir",instance="two",pool="p"}', values: 0x15 2x14}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirMinionsVanished, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirMinionsVanished
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir}
            exp_annotations:
              summary: A pool has a master, but every minion has vanished.
              description: Check the way from the minions to saltweir. `saltweir status` names the pool.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#minions_vanished
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMinionsVanished"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: minions_refused raises one alert, until it clears
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="minions_refused",severity="critical"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirMinionsRefused, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirMinionsRefused
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir}
            exp_annotations:
              summary: The active master refuses minions that were served before.
              description: Accept their keys there, or move the pool. `saltweir status` names them.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#minions_refused
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMinionsRefused"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: minions_shut_out raises one alert, until it clears
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="minions_shut_out",severity="critical"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirMinionsShutOut, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirMinionsShutOut
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir, instance: one}
            exp_annotations:
              summary: The saltweir at one shuts minions out.
              description: It is out of descriptors, or at another limit. `saltweir status` says which.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#minions_shut_out
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMinionsShutOut"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: active_wrong_key raises one alert, until it clears
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="active_wrong_key",severity="critical"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirActiveWrongKey, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirActiveWrongKey
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir}
            exp_annotations:
              summary: Minions refuse the key of the active master.
              description: Drain it, and give it the key pair that they know.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#active_wrong_key
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirActiveWrongKey"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: active_bad_load raises one alert, until it clears
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="active_bad_load",severity="critical"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirActiveBadLoad, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirActiveBadLoad
        exp_alerts:
          - exp_labels: {severity: critical, job: saltweir}
            exp_annotations:
              summary: The active master refuses every request, and no other can take over.
              description: Compare its clock with those of the minions.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#active_bad_load
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirActiveBadLoad"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: master_bad_load is told, unless the master is drained
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_master_fault{job="saltweir",instance="one",pool="p",master="a",fault="bad_load"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_master_fault{job="saltweir",instance="one",pool="p",master="b",fault="bad_load"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="master_bad_load",severity="warning"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirMasterBadLoad, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirMasterBadLoad
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, master: a}
            exp_annotations:
              summary: Master a refuses the requests of minions that have just authenticated.
              description: Compare its clock with those of the minions, and see its request_server_ttl.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#master_bad_load
              view_url: http://one/#/masters?master=a&pool=
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirMasterBadLoad"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: auth_workers_stalled is told, unless the master is drained
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_master_fault{job="saltweir",instance="one",pool="p",master="a",fault="auth_workers"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_master_fault{job="saltweir",instance="one",pool="p",master="b",fault="auth_workers"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="auth_workers_stalled",severity="warning"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirAuthWorkersStalled, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirAuthWorkersStalled
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, master: a}
            exp_annotations:
              summary: Master a answers no auth.
              description: Look at the workers that take _auth, then restart it.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#auth_workers_stalled
              view_url: http://one/#/masters?master=a&pool=
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirAuthWorkersStalled"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: slow_requests is told, unless the master is drained
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_master_fault{job="saltweir",instance="one",pool="p",master="a",fault="slow_requests"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_master_fault{job="saltweir",instance="one",pool="p",master="b",fault="slow_requests"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_master_drained{job="saltweir",instance="one",pool="p",master="b"}', values: 1x30}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="slow_requests",severity="warning"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirSlowRequests, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirSlowRequests
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, master: a}
            exp_annotations:
              summary: Slow requests may have taken every worker of master a.
              description: A move would not help. `saltweir status` names the minions that sent them.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#slow_requests
              view_url: http://one/#/masters?master=a&pool=
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirSlowRequests"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: kept requests that are dropped are told, and those that are delivered are not
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_kept_outcomes_total{job="saltweir",instance="one",pool="p",outcome="no_room"}', values: 0 0 3x28}
      - {series: 'saltweir_kept_outcomes_total{job="saltweir",instance="one",pool="p",outcome="delivered"}', values: 0+9x30}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="kept_requests_dropped",severity="warning"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirKeptRequestsDropped, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirKeptRequestsDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p}
            exp_annotations:
              summary: Pool p has dropped requests that it kept for a master.
              description: Returns or events are lost. `saltweir status` says whose.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#kept_requests_dropped
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirKeptRequestsDropped"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: a cut transfer is told
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_transfers_cut_total{job="saltweir",instance="one",pool="p",direction="upload"}', values: 0 0 1x28}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="transfers_cut",severity="warning"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirTransfersCut, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirTransfersCut
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, pool: p}
            exp_annotations:
              summary: Pool p lost a master in the middle of a file transfer.
              description: Repeat the transfer, or check the file. `saltweir status` names the minions.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#transfers_cut
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirTransfersCut"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: state_rewritten raises one alert, until it clears
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="state_rewritten",severity="warning"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SaltweirStateRewritten, exp_alerts: []}
      - eval_time: 7m
        alertname: SaltweirStateRewritten
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir, instance: one}
            exp_annotations:
              summary: The state folder of the saltweir at one was deleted.
              description: It was written anew from memory. Find out what deleted it.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#state_rewritten
              view_url: http://one/#/
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="SaltweirStateRewritten"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: each finding of the link raises one alert, until it clears
    interval: 1m
    input_series:
      - *scraped
      - *up
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="link_down",severity="warning"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="mirror_failing",severity="warning"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="standby_behind",severity="warning"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="mirror_kinds_differ",severity="warning"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="keys_not_shared",severity="warning"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="key_conflict",severity="warning"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="mass_deletion",severity="warning"}', values: 0 0 1x9 0x20}
      - {series: 'saltweir_findings{job="saltweir",instance="one",code="masters_drifted",severity="warning"}', values: 0 0 1x9 0x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: SaltweirLinkDown, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirLinkDown
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir}
            exp_annotations:
              summary: The link to a live master is down, so a standby is going cold.
              description: '`saltweir status` names the master, and says what to do.'
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#link_down
              view_url: http://one/#/
      - {eval_time: 2m, alertname: SaltweirMirrorFailing, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirMirrorFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir}
            exp_annotations:
              summary: A master cannot copy the state of another.
              description: '`saltweir status` gives the cause.'
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#mirror_failing
              view_url: http://one/#/
      - {eval_time: 2m, alertname: SaltweirStandbyBehind, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirStandbyBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir}
            exp_annotations:
              summary: A standby has not caught up with the serving master.
              description: A failover now would lose what it lacks. `saltweir status` says how far behind it is.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#standby_behind
              view_url: http://one/#/
      - {eval_time: 2m, alertname: SaltweirKeysNotShared, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirKeysNotShared
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir}
            exp_annotations:
              summary: A master does not share keys, so a failover makes every minion auth again.
              description: '`saltweir status` gives the cause.'
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#keys_not_shared
              view_url: http://one/#/
      - {eval_time: 2m, alertname: SaltweirMirrorKindsDiffer, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirMirrorKindsDiffer
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir}
            exp_annotations:
              summary: The masters mirror different kinds of state.
              description: Give each the same saltweir:mirror settings.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#mirror_kinds_differ
              view_url: http://one/#/
      - {eval_time: 2m, alertname: SaltweirKeyConflict, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirKeyConflict
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir}
            exp_annotations:
              summary: The masters disagree on a minion's key.
              description: On the master that is right, run `salt-run saltweir.settle ID`.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#key_conflict
              view_url: http://one/#/
      - {eval_time: 2m, alertname: SaltweirMassDeletion, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirMassDeletion
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir}
            exp_annotations:
              summary: One master has deleted many keys at once, and the others keep them.
              description: Confirm or undo it with `salt-run saltweir.settle`.
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#mass_deletion
              view_url: http://one/#/
      - {eval_time: 2m, alertname: SaltweirMastersDrifted, exp_alerts: []}
      - eval_time: 8m
        alertname: SaltweirMastersDrifted
        exp_alerts:
          - exp_labels: {severity: warning, job: saltweir}
            exp_annotations:
              summary: Two masters serve different files or settings.
              description: '`saltweir drift` lists the differences.'
              runbook_url: file:///usr/share/doc/saltweir/runbook.md#masters_drifted
              view_url: http://one/#/
      - {eval_time: 8m, alertname: SaltweirFinding, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 25m, expr: *firing, exp_samples: []}
