//go:build !linux

package sock

import "time"

// setUserTimeout does nothing: only Linux has TCP_USER_TIMEOUT.
func setUserTimeout(int, time.Duration) {}
