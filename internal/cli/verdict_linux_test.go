package cli

import (
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

func TestStatusTellsOfADeletedFolderAndOfMinionsShutOut(t *testing.T) {
	s := newStage(t)
	s.configure("", s.master(standin.Config{}), s.master(standin.Config{}))
	s.start()
	s.join("web", 3)
	s.expect(0, " yes ", "readiness", "--check")

	if err := os.RemoveAll(s.stateDir()); err != nil {
		t.Fatal(err)
	}
	s.awaitVerb("; but the state folder or its file was deleted", "status")

	if err := unix.Prlimit(s.process.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: 200}, nil); err != nil {
		t.Fatal(err)
	}
	crowd, err := fleet.New(fleet.Config{Master: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), s.ret), Name: "db", Size: 200, Key: s.key})
	if err != nil {
		t.Fatal(err)
	}
	s.keepRunning(crowd.Run)
	s.awaitVerb("but minions are shut out", "status")
	s.expect(2, "out of file descriptors", "status")
}
