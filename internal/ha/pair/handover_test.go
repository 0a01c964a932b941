package pair

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/internal/observe/findings"
)

func TestAnUpgradedHolderIsTheHolderAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, _ := newHost(t)
		w := as(findings.Holder, "", netip.MustParseAddr("127.0.0.1"))
		w.Keys = []string{"key"}
		for range 5 {
			time.Sleep(time.Second)
			old.hear(w)
			old.checks.add(time.Now())
		}
		old.leaving = time.Now().Add(leaveFor)

		h, proxy := newHost(t)
		h.Inherit(old.Handover())
		if s := h.State(); s.Role != findings.Holder || !s.Managed || h.Publishes(t.Context(), 1).Pools["x"]["a"].Last.Digest != 7 || len(h.lastWord().Keys) != 1 {
			t.Errorf("its state is %+v, and its word %+v", s, h.lastWord())
		}
		if h.hear(w); len(proxy.calls) > 0 || !h.leaving.Equal(old.leaving) {
			t.Errorf("the next word has it %q, and leave until %v", proxy.calls, h.leaving)
		}
	})
}
