package settings

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/saltweir/saltweir/config"
)

const onePool = "\npools: {masters: [Salt1.example.org, 192.0.2.12:5506]}"

func TestIdentity(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "/run/credentials/x")
	for text, want := range map[string]config.Identity{
		"{id: w, key: $CREDENTIALS_DIRECTORY/minion.pem}":                           {Key: "/run/credentials/x/minion.pem", MasterKey: "/run/credentials/x/minion_master.pub"},
		`{id: w, key: "${CREDENTIALS_DIRECTORY}/k", master_key: m, deep_probe: on}`: {Key: "/run/credentials/x/k", MasterKey: "/etc/saltweir/m", DeepProbe: true},
		"{id: w, key: /k, master_sign_key: /s, sign_in_ahead: true}":                {Key: "/k", MasterSignKey: "/s", SignInAhead: true},
	} {
		want.ID, want.Origin = "w", "saltweir.yaml:1"
		if got := *mustLoad(t, "identity: "+text+onePool).Identity; got != want {
			t.Errorf("%s\n got %+v\nwant %+v", text, got, want)
		}
	}
}

func TestCredentialOutsideSystemd(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "")
	_, err := load("identity: {id: w, key: $CREDENTIALS_DIRECTORY/k}" + onePool)
	wantError(t, err, `saltweir.yaml:1: key: "$CREDENTIALS_DIRECTORY/k" needs CREDENTIALS_DIRECTORY, which is not set; systemd sets it for a service `+
		"with LoadCredential=, and elsewhere set it yourself, as in CREDENTIALS_DIRECTORY=/run/credentials/saltweir.service")
}

func TestPeekNeedsNeitherCredentialsNorFiles(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "")
	file := filepath.Join(t.TempDir(), "saltweir.yaml")
	text := "state_dir: /s\npools: {masters: m, transport: tcp, tls: {cert: c, key: $CREDENTIALS_DIRECTORY/k, master_ca: ca}}"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if c, err := Peek(file); err != nil || c.StateDir != "/s" || c.Pools[0].TLS.Key != "/run/credentials/saltweir.service/k" {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestSessionKeys(t *testing.T) {
	const origin = "saltweir.yaml:1"
	for text, want := range map[string][]config.SessionKeys{
		"/s":         {{Master: "", Path: "/s", Origin: origin}},
		"{path: /s}": {{Master: "", Path: "/s", Origin: origin}},
		"[{master: SALT1.example.org., path: /a}, {master: 192.0.2.12:5506, path: /b}, {master: 192.0.2.1, path: /c}, /s]": {
			{Master: "salt1.example.org", Path: "/a", Origin: origin}, {Master: "192.0.2.12:5506", Path: "/b", Origin: origin}, {Master: "192.0.2.1", Path: "/c", Origin: origin}, {Master: "", Path: "/s", Origin: origin},
		},
	} {
		if got := mustLoad(t, "session_keys: "+text+onePool).SessionKeys; !reflect.DeepEqual(got, want) {
			t.Errorf("%s\n got %+v\nwant %+v", text, got, want)
		}
	}
}

func TestCovers(t *testing.T) {
	for master, want := range map[string]bool{
		"": true, "salt1": true, "salt1:4506": true, "2001:db8::1": true, "[2001:db8::1]:4506": true,
		"salt2": false, "salt1:5506": false, "2001:db8::2": false, "[2001:db8::1]:5506": false,
	} {
		if got := Covers(config.SessionKeys{Master: master}, "Salt1", "[2001:db8::1]:4506"); got != want {
			t.Errorf("%q: %v", master, got)
		}
	}
}
