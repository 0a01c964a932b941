package engine

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

func framed(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func TestReadMessage(t *testing.T) {
	many := func(item string) string { return strings.Repeat(item+",", maxValues+1) + item }
	for name, c := range map[string]struct {
		wire []byte
		want string
	}{
		"unknown fields":     {framed(`{"later": [1], "missed": 2}`), "<nil>"},
		"a whole fleet":      {framed(`{"summaries": [{"minions": [` + many(`""`) + `]}]}`), "<nil>"},
		"commas in a text":   {framed(`{"problems": ["\"` + many("") + `"]}`), "<nil>"},
		"an error":           {framed(`{"error": "no\u001b"}`), `no\x1b`},
		"too long":           {[]byte("HTTP/1.1 400"), "claims"},
		"cut short":          {framed(`{}`)[:5], "unexpected EOF"},
		"null":               {framed(`null`), "no JSON object"},
		"a wrong type":       {framed(`{"missed": "2"}`), "cannot be read"},
		"too many summaries": {framed(`{"summaries": [{"minions": []},` + many("0") + `]}`), "values"},
	} {
		if got := fmt.Sprint(ReadMessage(bytes.NewReader(c.wire), &Poll{})); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %.200s, want %s", name, got, c.want)
		}
	}
}

func FuzzReadMessage(f *testing.F) {
	f.Add(`{"summaries": [{"minions": ["a", "b"]}], "drift": [{"differences": [{}]}], "sources": [{"behind": 1}]}`)
	f.Add(`{"error": "\u0000"}`)
	f.Add(`{"\`)
	f.Fuzz(func(t *testing.T, body string) {
		_ = ReadMessage(strings.NewReader(body), &Hello{})
		wire := bytes.NewBuffer(append(framed(body), "next"...))
		if err := ReadMessage(wire, &Poll{}); err != nil {
			if text := err.Error(); len(text) > 5*maxSentence || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' }) {
				t.Errorf("the error is not safe to show: %q", text)
			}
		}
		if wire.String() != "next" {
			t.Errorf("%q is left to read", wire)
		}
	})
}
