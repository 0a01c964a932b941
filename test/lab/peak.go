package lab

import (
	"fmt"
	"os"
	"strings"
)

// PeakRSS returns the most memory, in bytes, that the first process has had
// resident since it started.
func (p *Process) PeakRSS() int64 {
	p.lab.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	p.lab.check(err)
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(field, &kibibytes)
	p.lab.check(err)
	return kibibytes << 10
}
