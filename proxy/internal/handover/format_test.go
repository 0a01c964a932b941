package handover

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"

	"github.com/saltweir/saltweir/internal/ha/handover/handovertest"
	"github.com/saltweir/saltweir/report"
)

func TestTheFormOnlyGrows(t *testing.T) {
	if err := handovertest.OnlyGrows("testdata/fields.txt", handovertest.Fields("", "msgpack", reflect.TypeFor[State]())); err != nil {
		t.Error(err)
	}
}

func TestAMembersGradesKeepTheirNumbers(t *testing.T) {
	got := fmt.Sprintf("%d %d", []report.Fitness{report.Fit, report.Unchecked, report.Unfit, report.WrongKey},
		[]report.Mirror{report.MirrorOff, report.MirrorCurrent, report.MirrorWasCurrent, report.MirrorCatchingUp, report.MirrorCold})
	if want := "[-1 0 1 2] [0 1 2 3 4]"; got != want {
		t.Errorf("they are %s, and a running saltweir writes %s", got, want)
	}
}

func TestTailsOfOneBufferAreWrittenOnce(t *testing.T) {
	w, whole := NewWriter(), []byte("a publish")
	parts := [][]byte{whole[5:], whole, whole[2:], whole[:3], nil}
	var refs []Bytes
	for _, part := range parts {
		refs = append(refs, w.Bytes(part))
	}
	state, err := w.Encode()
	if err != nil || len(w.Blobs) != 2 {
		t.Fatalf("blobs: %q (%v)", w.Blobs, err)
	}
	r, err := Decode(state, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, part := range parts {
		if got := r.Bytes(refs[i]); !bytes.Equal(got, part) {
			t.Errorf("got %q, want %q", got, part)
		}
	}
	if r.Bytes(Bytes{1, len(whole) + 1}); r.Close() == nil {
		t.Error("a reference beyond its blob is no error")
	}
}
