# Installs, configures and runs saltweir, as the pillar key "saltweir" says. See pillar.example.

{%- set settings = salt["defaults.deepcopy"](salt["pillar.get"]("saltweir", {})) %}
{%- set config = "/etc/saltweir/saltweir.yaml" %}
{%- set key_file = "/etc/saltweir/link.key" %}
{%- set keys = settings.get("link_key") or [] %}
{%- set keys = keys if keys is list else [keys] %}

{%- if not settings.get("config") %}

saltweir-pillar:
  test.fail_without_changes:
    - name: the pillar has no saltweir:config; see pillar.example beside this state

{%- elif keys | length > 2 or None in keys | map("string") | map("trim") | map("regex_match", "^([A-Za-z0-9+/]{43}=)$") | list %}

saltweir-pillar:
  test.fail_without_changes:
    - name: the pillar's saltweir:link_key must be a key from `saltweir link-key`, or a list of two

{%- else %}

saltweir-package:
  pkg.installed:
{%- if settings.get("package") %}
    - sources:
        - saltweir: {{ settings.package | tojson }}
    - refresh: false
{%- else %}
    - name: saltweir
{%- if settings.get("version") %}
    - version: {{ settings.version | string | tojson }}
{%- endif %}
{%- endif %}

{%- if keys %}

{%- for pool in settings.config.get("pools", []) %}
{%- do pool.update(link=dict({"key_file": key_file}, **pool.get("link") or {})) %}
{%- endfor %}

# saltweir reads it at each dial, so a new key needs no reload.
saltweir-link-key:
  file.managed:
    - name: {{ key_file }}
    - contents_pillar: saltweir:link_key
    - user: root
    - group: saltweir
    - mode: "0640"
    - show_changes: false
    - require:
        - pkg: saltweir-package
    - require_in:
        - file: saltweir-config
{%- endif %}

saltweir-config:
  file.managed:
    - name: {{ config }}
    - contents: {{ ("# Managed by Salt.\n" ~ settings.config | yaml(false) ~ "\n") | tojson }}
    - user: root
    - group: saltweir
    - mode: "0640"
    # It may hold secrets, which would go to the job cache.
    - show_changes: false
    # A bad file never replaces a good one. The draft lies beside it, so that relative paths mean the same.
    # It is checked as the service's user, who must be able to read every file that it names.
    - check_cmd: runuser -u saltweir -- env CREDENTIALS_DIRECTORY=/run/credentials/saltweir.service /usr/bin/saltweir check
    - tmp_dir: /etc/saltweir
    - require:
        - pkg: saltweir-package

saltweir-environment:
  file.managed:
    - name: /etc/saltweir/environment
    - contents:
        - "# Managed by Salt."
{%- for name, value in settings.get("environment", {}) | dictsort %}
{%- set text = value | string | lower if value is boolean else value | string %}
        - {{ (name ~ '="' ~ text | replace("\\", "\\\\") | replace('"', '\\"') ~ '"') | tojson }}
{%- endfor %}
    - user: root
    - group: root
    - mode: "0600"
    - show_changes: false
    - require:
        - file: saltweir-config

saltweir-service:
  service.running:
    - name: saltweir
    - enable: true
    - require:
        - file: saltweir-config
    - watch:
        - file: saltweir-environment

# A reload keeps every minion connected. It exits with 3 if a change needs a new process,
# and a handover to one keeps them too, unless state_dir has changed.
saltweir-reload:
  cmd.run:
    - name: >-
        /usr/bin/saltweir reload --config {{ config }} ||
        { test $? -eq 3 && { /usr/bin/saltweir upgrade --config {{ config }} || systemctl restart saltweir; }; }
    - onchanges:
        - file: saltweir-config
    - require:
        - service: saltweir-service

{%- endif %}
