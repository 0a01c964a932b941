//go:build vectors

package saltcrypt

import (
	"os"
	"os/exec"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// The build tag keeps this package's other tests free of the lab.
func TestSaltMakesNewVectors(t *testing.T) {
	cmd := exec.Command(lab.New(t, lab.Salt{Version: lab.V3008}).Python(), "testdata/vectors.py")
	cmd.Stderr = t.Output()
	if err := os.WriteFile("testdata/vectors.json", must(cmd.Output()), 0o644); err != nil {
		t.Fatal(err)
	}
	TestAgreesWithSalt(t)
}
