package handover

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
)

// The outer shell stands for a saltweir that is exiting, and so shows none of its arguments.
func TestAnHeirIsFoundBelowAParentThatDoesNotLookLikeOne(t *testing.T) {
	cmd := exec.Command("sh", "-c", `sh -c 'echo $$; read line' run as heir; :`)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = in.Close(), cmd.Wait() }()
	var heir int
	if _, err := fmt.Fscanln(out, &heir); err != nil {
		t.Fatal(err)
	}
	if found := heirs([]string{"run", "as", "heir"}); !slices.Equal(found, []int{heir}) {
		t.Errorf("the heirs are %v, want %d", found, heir)
	}
}
