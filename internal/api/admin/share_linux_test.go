package admin

import (
	"net"
	"os"
	"strings"
	"testing"
)

func TestAnUpgradeMovesThePortOntoItself(t *testing.T) {
	bound := func() (*Server, *os.File) {
		s, err := Listen("127.0.0.1:0", "")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Close() })
		file, err := s.listener.(*net.TCPListener).File()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		return s, file
	}
	old, file := bound()
	address := old.Addr().String()
	moved, err := Move(address, "", address, file)
	if err != nil {
		t.Fatal(err)
	}
	defer moved.Close()
	_ = old.Close()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()

	other, file := bound()
	if _, err := Move(address, "", other.Addr().String(), file); err == nil || !strings.Contains(err.Error(), "already in use") {
		t.Errorf("a move onto another saltweir's port: %v", err)
	}
}
