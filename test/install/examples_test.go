package install

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/settings"
)

func load(t *testing.T, text string) config.Config {
	t.Helper()
	cfg, err := settings.Load(write(t, filepath.Join(t.TempDir(), "saltweir.yaml"), text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return cfg
}

func TestExampleConfig(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", t.TempDir())
	text := read(t, top+"/deploy/packages/saltweir.yaml")
	cfg, defaults := load(t, text), config.Default()
	equal(t, "admin", cfg.Admin, defaults.Admin)
	equal(t, "state_dir", cfg.StateDir, defaults.StateDir)

	example := regexp.MustCompile(`(?m)^( *)#(  |[^ \n])`)
	linkKey := write(t, filepath.Join(t.TempDir(), "link.key"), strings.Repeat("A", 43)+"=")
	cfg = load(t, strings.ReplaceAll(example.ReplaceAllString(text, "$1$2"), "/etc/saltweir/link.key", linkKey))
	equal(t, "link.key_file", cfg.Pools[0].Link.KeyFile, linkKey)
	equal(t, "the number of masters", len(cfg.Pools[0].Masters), 3)
	equal(t, "log.format", cfg.Log.Format, "json")
	if cfg.Identity == nil || len(cfg.SessionKeys) == 0 {
		t.Fatal("the examples of identity and session_keys were not read")
	}
	for _, key := range []string{cfg.Identity.Key, cfg.Identity.MasterKey} {
		contains(t, read(t, top+"/deploy/systemd/identity.conf"), "\nLoadCredential="+filepath.Base(key)+":")
	}
	contains(t, read(t, top+"/deploy/systemd/session-keys.conf"), "\nBindReadOnlyPaths=-"+cfg.SessionKeys[0].Path+"\n")
}

func TestExamplePillar(t *testing.T) {
	var pillar struct{ Saltweir struct{ Config yaml.Node } }
	check(t, yaml.Unmarshal([]byte(read(t, top+"/deploy/state/saltweir/pillar.example")), &pillar))
	text, err := yaml.Marshal(&pillar.Saltweir.Config)
	check(t, err)
	equal(t, "the number of masters", len(load(t, string(text)).Pools[0].Masters), 2)
}
