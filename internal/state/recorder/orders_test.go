package recorder

import (
	"fmt"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

func TestOrdersAreKeptForTheMastersThatAreStillListed(t *testing.T) {
	dir := t.TempDir()
	restart := func(hosts ...string) *Recorder {
		opts := options(dir)
		opts.Readiness.Pools[0].Masters = nil
		for _, host := range hosts {
			opts.Readiness.Pools[0].Masters = append(opts.Readiness.Pools[0].Masters, config.Master{Host: host, RetPort: 4506})
		}
		return open(t, opts)
	}
	r := restart("192.0.2.1", "192.0.2.2")
	r.Report(&report.Maintenance{Pool: "default", Action: "drain", Orders: report.Orders{Drained: []string{"192.0.2.1:4506"}, Switched: "192.0.2.2:4506"}})
	for _, step := range []struct {
		hosts []string
		want  string
	}{
		{[]string{"192.0.2.1", "192.0.2.2"}, "{[192.0.2.1:4506] 192.0.2.2:4506}"},
		{[]string{"unresolved.example.org"}, "{[192.0.2.1:4506] 192.0.2.2:4506}"},
		{[]string{"192.0.2.2"}, "{[] 192.0.2.2:4506}"},
		{[]string{"192.0.2.1"}, "{[] }"},
	} {
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
		r = restart(step.hosts...)
		if got := fmt.Sprint(r.Memory().Orders["default"]); got != step.want {
			t.Errorf("with %v: got %s, want %s", step.hosts, got, step.want)
		}
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
}
