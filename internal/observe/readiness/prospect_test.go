package readiness

import (
	"fmt"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

func (f *fleet) expectProspects(id, want string) {
	f.t.Helper()
	var got []string
	for name := range f.checker.pools {
		for _, p := range f.checker.Prospects(name, id) {
			got = append(got, p.Address+"="+string(p.Answer))
		}
	}
	if fmt.Sprint(got) != want {
		f.t.Errorf("%s: got %v, want %s", id, got, want)
	}
}

func TestProspects(t *testing.T) {
	scenario(t, "by sign-ins", func(f *fleet) {
		f.change(func() { f.b.autoAccept = true })
		f.start(nil)
		f.join("web")
		f.wait(3 * time.Second)
		f.expectProspects("web", "[b=accepted]")
		f.expectProspects("unseen", "[b=]")
	})
	linkScenario(t, "by the link", func(f *fleet) {
		f.greet("a", nil)
		f.greet("b", nil)
		f.tell("a", web("accepted"), engine.Key{ID: "db", State: "accepted", Fingerprint: "db"})
		f.tell("b", web("rejected"))
		f.expectProspects("web", "[b=rejected]")
		f.expectProspects("db", "[b=pending]")
	})
}
