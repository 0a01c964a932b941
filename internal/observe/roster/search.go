package roster

import (
	"net/netip"
	"strings"
)

// Search is what a person types to find a minion. The zero value finds all.
type Search struct {
	text    string // in lower case
	glob    func(string) bool
	network netip.Prefix
	address string // the start of one, if the text could be that
}

// NewSearch takes a part of an id or a glob, in any letter case, the start of an
// address, or a network. No text is wrong, since it may be half typed.
func NewSearch(text string) Search {
	s := Search{text: strings.ToLower(strings.TrimSpace(text))}
	if strings.ContainsAny(s.text, "*?[") {
		s.glob = Glob(s.text)
	}
	s.network, _ = netip.ParsePrefix(s.text)
	start, _, _ := strings.Cut(s.text, "/")
	// Without a colon, "db" is far likelier the start of an id than of an IPv6 address.
	if !s.network.IsValid() && (strings.Trim(start, "0123456789.") == "" || strings.Contains(start, ":")) {
		s.address = start
	}
	return s
}

// Finds reports whether any of the texts holds the search, or matches it as a glob.
func (s Search) Finds(texts ...string) bool {
	if s.text == "" {
		return true
	}
	for _, text := range texts {
		if text = strings.ToLower(text); strings.Contains(text, s.text) || s.glob != nil && s.glob(text) {
			return true
		}
	}
	return false
}

// FindsAddress reports whether the search is the start of an address, or a network that holds it.
func (s Search) FindsAddress(address netip.Addr) bool {
	return s.network.Contains(address) || s.address != "" && strings.HasPrefix(address.String(), s.address)
}
