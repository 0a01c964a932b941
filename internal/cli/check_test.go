package cli

import (
	"strings"
	"testing"
)

func TestCheckRefusesWhatRunWould(t *testing.T) {
	t.Parallel()
	for extra, want := range map[string]string{
		"identity: {id: weir1, key: absent.pem}":                                     "absent.pem",
		"session_keys: saltweir.yaml":                                                "session_keys",
		"alerts: {routes: {type: slack, url: 'http://127.0.0.1', ignore: standbys}}": `ignores "standbys"`,
	} {
		if _, stderr, code := output(t, nil, "check", newSite(t).write(t, extra)); code != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d: %s", extra, code, stderr)
		}
	}
}
