package pack

import (
	"slices"
	"testing"
)

func TestItemsYieldsOnlyThoseOfAList(t *testing.T) {
	for encoded, want := range map[string][]string{
		"\x93\xa1a\x91\x01\x80": {"\xa1a", "\x91\x01", "\x80"},
		"\xdc\x00\x01\xc0":      {"\xc0"},
		"\x90":                  nil,
		"\x81\x01\x02":          nil,
		"":                      nil,
	} {
		var got []string
		for item := range Value(encoded).Items() {
			got = append(got, string(item))
		}
		if !slices.Equal(got, want) {
			t.Errorf("the items of %q are %q, want %q", encoded, got, want)
		}
	}
}
