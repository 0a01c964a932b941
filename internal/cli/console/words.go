package console

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// age says how long ago something was, in its two largest units.
func (p *Printer) age(then time.Time) string {
	switch s := int(max(p.now().Sub(then), 0).Seconds()); {
	case then.IsZero():
		return "-"
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s%86400/3600)
	}
}

func (p *Printer) ago(then time.Time) string {
	if then.IsZero() {
		return "-"
	}
	return p.age(then) + " ago"
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }

var utcTime = regexp.MustCompile(`\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

// inLocalTime puts the times in a finding's sentence into the zone of the columns beside it.
func inLocalTime(sentence string) string {
	return utcTime.ReplaceAllStringFunc(sentence, func(stamp string) string {
		if t, err := time.Parse(time.RFC3339, stamp); err == nil {
			return clock(t)
		}
		return stamp
	})
}

func duration(seconds float64) string {
	switch {
	case seconds < 0.01:
		return fmt.Sprintf("%.1fms", seconds*1000)
	case seconds < 1:
		return fmt.Sprintf("%.0fms", seconds*1000)
	case seconds < 120:
		return fmt.Sprintf("%.1fs", seconds)
	default:
		return fmt.Sprintf("%.1fmin", seconds/60)
	}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some lists the first few items.
func some(items []string) string {
	const most = 10
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

func orDash(s string) string {
	if s == "" {
		return "-"
	}
	return s
}
