package daemon

import (
	"reflect"
	"testing"

	"github.com/saltweir/saltweir/internal/ha/handover"
	"github.com/saltweir/saltweir/internal/ha/handover/handovertest"
	"github.com/saltweir/saltweir/proxy"
)

func TestWhatIsHandedOverOnlyGrows(t *testing.T) {
	present := append(handovertest.Fields("foreword", "json", reflect.TypeFor[foreword]()), handovertest.Fields("estate", "json", reflect.TypeFor[estate]())...)
	if err := handovertest.OnlyGrows("testdata/fields.txt", present); err != nil {
		t.Error(err)
	}
}

// Otherwise a mismatch would show only once minions wait, and the packages would not know to restart.
func TestTheExchangeHasTheVersionOfTheProxysForm(t *testing.T) {
	if handover.Version != proxy.HandoverFormat {
		t.Errorf("the exchange has version %d, and the proxy's form %d", handover.Version, proxy.HandoverFormat)
	}
}
