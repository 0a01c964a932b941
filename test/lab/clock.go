package lab

import (
	"encoding/binary"
	"os"
	"time"
)

// Clock gives a Salt daemon that has not started a clock of its own. The result
// sets how far ahead that clock is, also while the daemon runs.
func (l *Lab) Clock(daemon *Process) (setAhead func(time.Duration)) {
	l.t.Helper()
	file, err := os.CreateTemp(l.Dir, "clock")
	l.check(err)
	l.t.Cleanup(func() { file.Close() })
	daemon.Env = append(daemon.Env, "LAB_CLOCK="+file.Name())
	setAhead = func(d time.Duration) {
		_, err := file.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(d)), 0)
		l.check(err)
	}
	setAhead(0)
	return setAhead
}
