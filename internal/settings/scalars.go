package settings

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/saltweir/saltweir/internal/salt/transports"
)

// A parser is given text that is trimmed and not empty. Its error holds the
// cause and the remedy; the caller adds the place.

func verbatim(s string) (string, error) { return s, nil }

func oneOf(choices ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		if lower := strings.ToLower(s); slices.Contains(choices, lower) {
			return lower, nil
		}
		last := len(choices) - 1
		return "", fmt.Errorf("%q is not known; use %s or %s", s, strings.Join(choices[:last], ", "), choices[last])
	}
}

func parseTransport(s string) (string, error) { return oneOf(transports.Names()...)(s) }

func parseLevel(s string) (slog.Level, error) {
	switch strings.ToLower(s) {
	case "debug":
		return slog.LevelDebug, nil
	case "info":
		return slog.LevelInfo, nil
	case "warn", "warning": // Salt's word is the longer one.
		return slog.LevelWarn, nil
	case "error":
		return slog.LevelError, nil
	}
	return 0, fmt.Errorf("%q is not known; use debug, info, warn or error", s)
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false; use one of the two", s)
}

func parsePrintable(s string) (string, error) {
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "", fmt.Errorf("%q has a character that cannot be printed; remove it", s)
	}
	return s, nil
}

func parseCommand(s string) (string, error) {
	if strings.ContainsAny(s, ", \t\n") {
		return "", fmt.Errorf("%q is not one command; write several as a list, as in [publish, runner]", s)
	}
	return s, nil
}

// parseWhole reads decimal only: nobody means a port with a leading zero as octal.
func parseWhole(s string) (int, bool) {
	n, err := strconv.ParseInt(strings.ReplaceAll(s, "_", ""), 10, 32)
	return int(n), err == nil
}

func atLeast(least int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, ok := parseWhole(s)
		if !ok || n < least {
			return 0, fmt.Errorf("%q is not allowed; give a whole number from %d to %d", s, least, math.MaxInt32)
		}
		return n, nil
	}
}

func parsePort(s string) (uint16, error) {
	n, ok := parseWhole(s)
	if !ok || n < 1 || n > math.MaxUint16 {
		return 0, fmt.Errorf("%q is not a port; give a number from 1 to 65535", s)
	}
	return uint16(n), nil
}

func parseInFlight(s string) (int, error) {
	if strings.EqualFold(s, "auto") {
		return 0, nil
	}
	n, ok := parseWhole(s)
	if !ok || n < 1 {
		return 0, fmt.Errorf("%q is not allowed; give auto, or a whole number of at least 1", s)
	}
	return n, nil
}

const (
	day = 24 * time.Hour
	// These leave room to double a value, or add it to a time, without overflow.
	maxDays = 3650
	maxSize = 1 << 50
)

var (
	zeroSize     = regexp.MustCompile(`(?i)^0+ ?([kmgt]i?)?b?$`)
	bareNumber   = regexp.MustCompile(`^[\d.]+$`)
	durationForm = regexp.MustCompile(`^(?:(\d+(?:\.\d+)?) ?d ?)?((?:[\d.]+ ?[a-zµ]+ ?)*)$`)
)

// ParseDuration reads a duration as the config file has them, days included.
func ParseDuration(s string) (time.Duration, error) {
	text := strings.ToLower(s)
	if bareNumber.MatchString(text) {
		text += "s"
	}
	bad := fmt.Errorf("%q is not a duration; write one like 500ms, 30s, 5m, 2h or 7d", s)
	parts := durationForm.FindStringSubmatch(text)
	if parts == nil || text == "" {
		return 0, bad
	}
	if strings.Contains(s, "M") && !strings.Contains(s, "MS") {
		return 0, fmt.Errorf("%q may mean minutes or months; write m for minutes, or give days, as in 30d", s)
	}
	days, daysErr := strconv.ParseFloat(cmp.Or(parts[1], "0"), 64)
	rest, restErr := time.ParseDuration(cmp.Or(strings.ReplaceAll(parts[2], " ", ""), "0"))
	if daysErr != nil || restErr != nil {
		return 0, bad
	}
	if days+rest.Hours()/24 > maxDays {
		return 0, fmt.Errorf("%q is too long; give at most %dd", s, maxDays)
	}
	return time.Duration(days*float64(day)) + rest, nil
}

// parsePeriod is for timers, which at zero would spin or cut every peer off.
func parsePeriod(s string) (time.Duration, error) {
	d, err := ParseDuration(s)
	if err == nil && d < time.Millisecond {
		return 0, fmt.Errorf("%q is too short, and does not mean \"no limit\"; give at least 1ms", s)
	}
	return d, err
}

func parseFailback(s string) (time.Duration, error) {
	if strings.EqualFold(s, "never") {
		return 0, nil
	}
	d, err := ParseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%w, or never", err)
	}
	return max(d, time.Nanosecond), nil // zero is taken by "never"
}

func parseReplay(s string) (time.Duration, error) {
	d, err := ParseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%w, or 0s for none", err)
	}
	if d > 2*time.Minute {
		return 0, fmt.Errorf("%q is too long, since a job would run well after its caller gave up; give at most 2m", s)
	}
	return d, nil
}

func parseRetention(s string) (time.Duration, error) {
	if strings.EqualFold(s, "never") {
		return 0, nil
	}
	d, err := parsePeriod(s)
	if err != nil {
		return 0, fmt.Errorf("%w, or never", err)
	}
	return d, nil
}

func parseSize(s string) (int64, error) {
	n, err := humanize.ParseBytes(strings.ReplaceAll(s, "_", ""))
	switch {
	case err != nil || strings.Contains(s, ","): // humanize would read 1,5GB as 15GB
		return 0, fmt.Errorf("%q is not a size; write one like 256MiB, 100MB or 1.5GiB", s)
	case n < 1<<10:
		return 0, fmt.Errorf("%q is less than 1KiB, too small for an auth; give a size with its unit, like 256MiB", s)
	case n > maxSize:
		return 0, fmt.Errorf("%q is too large; give at most %s", s, formatSize(maxSize))
	}
	return int64(n), nil
}

func parseKeepSize(s string) (int64, error) {
	if zeroSize.MatchString(s) {
		return 0, nil
	}
	n, err := parseSize(s)
	if err != nil {
		return 0, fmt.Errorf("%w, or 0 to keep nothing", err)
	}
	return n, nil
}

// formatSize is exact, so that a remedy can be pasted into the file.
func formatSize(n int64) string {
	for _, unit := range []struct {
		name string
		size int64
	}{
		{"PiB", 1 << 50}, {"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9},
		{"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10},
	} {
		if n%unit.size == 0 {
			return fmt.Sprintf("%d%s", n/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%dB", n)
}
