package setup

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/settings/address"
)

const configTemplate = `# saltweir's settings, from "saltweir init". reference.md in its manual has every key.
# After a change:  saltweir check FILE && saltweir reload --config FILE

pools:
  - name: {{.Pool.Name}}
    # Most preferred first. All must have the same key pair.
    masters:
{{- range .Masters}}
      - {{yaml .}}
{{- end}}
    # The address and the ports that minions use.
    listen: {{yaml .Pool.Listen.String}}
    publish_port: {{.Pool.PublishPort}}
    ret_port: {{.Pool.RetPort}}
    transport: {{.Pool.Transport}}
{{- if .Key}}
    # It keeps the standbys warm, with saltweir's engine on each master.
    link:
      key_file: {{yaml .Key}}
{{- end}}

# The status page, the API and /metrics. They are read-only, but show minions' names and addresses.
admin: {{yaml .Settings.Admin}}

state_dir: {{yaml .Settings.StateDir}}
{{- with .Settings.DNS.Servers}}

dns:
  servers:
{{- range .}}
    - {{yaml (print .)}}
{{- end}}
{{- end}}
`

// The paths on a master are those of the Salt state saltweir.master, which can so take over later.
const nextTemplate = `
{{- if .Key}}
On each master ({{join .Masters ", "}}), as root, standbys first:

1. Make the folder /usr/local/lib/saltweir, and copy these from this host:
     {{.Key}}  to  /etc/salt/saltweir-link.key
     {{.Extension}}  to  /usr/local/lib/saltweir/salt

2. Put this in /etc/salt/master.d/saltweir-link.conf. It replaces any engines
   and module_dirs of /etc/salt/master, so repeat those here. Presence events
   also need a url under saltweir, of an admin port that the master can reach.
   The link does not, but without one the master logs a warning as it starts.

module_dirs: [/usr/local/lib/saltweir/salt]
engines:
  - saltweir: {}
saltweir:
  link_key_file: /etc/salt/saltweir-link.key

3. Let this host reach port 4507. Delete stale minion keys, since a key that any
   linked master accepts is accepted by all. Then run:
     chown --reference=/etc/salt/pki/master/master.pem /etc/salt/saltweir-link.key
     chmod 600 /etc/salt/saltweir-link.key
     systemctl restart salt-master
{{end}}
On this host, go on once doctor passes, since minions stay with the first master that answers:
     saltweir doctor --config {{shell .Config}}
{{- if .Service}}
     systemctl enable saltweir && systemctl restart saltweir
     saltweir status
{{- else}}
     saltweir run --config {{shell .Config}} &
     saltweir status --config {{shell .Config}}
{{- end}}

On each minion, set this and restart it:

master: {{yaml .Address}}
{{- if ne .Pool.RetPort 4506}}
master_port: {{.Pool.RetPort}}
{{- end}}
`

func (f Files) configText(cfg config.Config) string { return f.fill(configTemplate, cfg) }

// Next says what is left to do on the masters, on this host and on the minions. It never holds the key.
func (f Files) Next(cfg config.Config) string { return f.fill(nextTemplate, cfg) }

func (f Files) fill(text string, cfg config.Config) string {
	site := struct {
		Files
		Settings           config.Config
		Pool               config.Pool
		Masters            []string
		Address, Extension string
		Service            bool
	}{Files: f, Settings: cfg, Pool: cfg.Pools[0], Extension: "deploy/salt of saltweir's source"}
	for _, m := range site.Pool.Masters {
		if m.RetPort != site.Pool.RetPort && !address.IsSRV(m.Host) {
			m.Host = address.Join(m.Host, m.RetPort)
		}
		site.Masters = append(site.Masters, m.Host)
	}
	if site.Address = site.Pool.Listen.String(); site.Pool.Listen.IsUnspecified() {
		site.Address, _ = os.Hostname() // without one, the operator fills it in
	}
	if _, err := os.Stat(filepath.Join(f.share, "salt")); err == nil {
		site.Extension, site.Service = filepath.Join(f.share, "salt"), f.Config == PackagedConfig
	}
	var filled strings.Builder
	functions := template.FuncMap{"join": strings.Join, "yaml": yamlScalar, "shell": shellWord}
	_ = template.Must(template.New("").Funcs(functions).Parse(text)).Execute(&filled, site) // the tests fill every part of both
	return filled.String()
}

func yamlScalar(s string) string {
	text, _ := yaml.Marshal(s) // a string always encodes
	return strings.TrimSpace(string(text))
}

var needsQuotes = regexp.MustCompile(`[^\w./-]`)

func shellWord(s string) string {
	if !needsQuotes.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
