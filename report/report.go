// Package report holds the values in which the data path says what happened.
// It says each thing once; spans, metrics, logs and the roster all derive from
// these values, and the data path imports none of their readers.
//
// A MinionID, a Command and a Detail may hold text that a peer chose: any
// bytes, at most MaxText of them. Readers pass such text through Text before
// they show it.
package report

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Event is a pointer to one of this package's event types.
type Event interface{ event() }

// Sink receives events. It is called from many goroutines at once and on the
// data path, so it must not block, change the event, or call into the proxy.
// It may keep the event: the sender does not reuse it.
type Sink func(Event)

// Tee returns a Sink that hands each event to all of sinks, in order.
func Tee(sinks ...Sink) Sink {
	return func(e Event) {
		for _, sink := range sinks {
			sink(e)
		}
	}
}

// MaxText bounds a peer's text in an event. Salt keeps a minion's key in a
// file named after its id, so no usable id is longer.
const MaxText = 255

// Text makes a peer's text safe for a terminal, a log or a protobuf string.
// Printable text comes back unchanged. Control characters, invalid UTF-8 and
// the backslash (which no Salt id contains) become Go escapes, so different
// inputs stay different.
func Text(s string) string {
	if plainASCII(s) || utf8.ValidString(s) && !strings.ContainsFunc(s, needsEscape) {
		return s
	}
	quoted := strconv.Quote(s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// plainASCII is a short cut for nearly every id, which several readers pass through Text for each request.
func plainASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' || s[i] == '\\' {
			return false
		}
	}
	return true
}

func needsEscape(r rune) bool { return r == '\\' || !strconv.IsPrint(r) }
