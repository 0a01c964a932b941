package readiness

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

// handOn puts a new Checker, which has seen no sign-in, in the place of the holder's.
func (f *fleet) handOn(meanwhile func(), ids ...string) {
	known := f.checker.Copy(f.Status(), ids)
	f.stop()
	f.change(meanwhile)
	f.start(nil)
	f.checker.Adopt(known, []string{"p"})
	f.wait(2 * time.Second)
}

func TestTheOtherHostsChecksCount(t *testing.T) {
	scenario(t, "until the standby restarts", func(f *fleet) {
		f.b.keys["db"] = report.Accepted
		f.start(nil)
		f.join("web", "db")
		f.handOn(func() {}, "web", "db")
		f.expect("b", report.Unfit, "key=true accepted=1 unchecked=0 not=[web]")
		f.restart("b", func() {})
		f.expect("b", report.Unfit, "accepted=0 unchecked=1 not=[web]")
	})
	scenario(t, "a wrong publish port", func(f *fleet) {
		f.b.autoAccept, f.b.wrongPort = true, "it is wrong"
		f.start(nil)
		f.join("web")
		f.handOn(func() { f.b.wrongPort = "" }, "web")
		f.expect("b", report.Unfit, "accepted=1")
	})
	scenario(t, "a wrong key bars the standby", func(f *fleet) {
		f.b.autoAccept, f.b.key = true, "other"
		f.start(nil)
		f.join("web")
		f.request("web", 3, 0)
		f.handOn(func() {}, "web")
		f.expect("b", report.WrongKey, "key=false")
	})
}
