package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
)

func secretFile(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAlerts(t *testing.T) {
	file := secretFile(t, "\ufeffhttps://chat/hooks/x\r\n")
	got := mustLoad(t, `alerts:
  instance: weir1
  labels: &common {site: ams, team: ops}
  runbook_url: http://wiki/runbook
  status_url: http://weir1:4580
  routes:
    - {type: alertmanager, url: [http://am1, http://am2], heartbeat: yes, basic_auth: {username: u, password: SECRET}}
    - {type: Mattermost, name: chat, url_file: `+file+`, min_severity: info, ignore: no_standby,
       labels: {<<: *common, team: 7}, timeout: 3, bearer_token: SECRET, tls: {server_name: chat.example.org}}`+onePool).Alerts
	want := config.Alerts{
		Instance: "weir1", Labels: map[string]string{"site": "ams", "team": "ops"}, RunbookURL: "http://wiki/runbook", StatusURL: "http://weir1:4580",
		Routes: []config.Route{{
			Name: "alertmanager", Type: config.Alertmanager, URLs: []config.Secret{{Value: "http://am1"}, {Value: "http://am2"}}, MinSeverity: "warning",
			Heartbeat: true, Timeout: 10 * time.Second, Username: "u", Password: config.Secret{Value: "SECRET"}, Origin: "saltweir.yaml:7",
		}, {
			Name: "chat", Type: config.Slack, URLs: []config.Secret{{File: file}}, MinSeverity: "info", Ignore: []string{"no_standby"},
			Labels: map[string]string{"site": "ams", "team": "7"}, Timeout: 3 * time.Second, BearerToken: config.Secret{Value: "SECRET"},
			TLS: config.RouteTLS{ServerName: "chat.example.org"}, Origin: "saltweir.yaml:8",
		}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
	if u, err := ReadURL(got.Routes[1].URLs[0]); err != nil || u.String() != "https://chat/hooks/x" {
		t.Errorf("the file gave %v, %v", u, err)
	}
	if printed := fmt.Sprintf("%+v", got); strings.Contains(printed, "SECRET") {
		t.Errorf("printed as %s", printed)
	}
}

func TestNoMessageShowsASecret(t *testing.T) {
	const url = "https://chat/hooks/SECRET"
	texts := []string{
		"alerts: " + url, "alerts: {" + url + "}", "alerts:\n  routes:\n    - " + url, "alerts: {labels: {" + url + "}}",
		"alerts:\n  routes:\n    - type: slack\n      url:" + url, "alerts:\n  routes:\n    - type: slack\n      url: \"" + url,
		"alerts: {routes: {type: slack, url: '" + url + " x'}}", "alerts: {routes: {type: slack, url: '" + url + "%zz'}}",
		"alerts: {routes: {type: slack, url: 'http://u:SECRET/x@chat'}}", "alerts: {routes: {timeout: '" + url + "'}}",
		"alerts: {routes: {bearer_token: \"SECRET\\nx\"}}", "alerts: {routes: {bearer_token: !SECRET x}}", "alerts: {routes: {bearer_token: *SECRET}}",
	}
	for _, content := range []string{"SECRET", url + "\n" + url, ""} {
		texts = append(texts, "alerts: {routes: {type: slack, url_file: "+secretFile(t, content)+"}}")
	}
	for _, text := range texts {
		if _, err := load(text + onePool); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s\ngave %v", text, err)
		}
	}
}
