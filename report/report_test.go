package report

import "testing"

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		`web-1 "ü" <b>`: `web-1 "ü" <b>`,
		"a\x1b[2J\n\"":  `a\x1b[2J\n"`,
		"\xff\u202e":    `\xff\u202e`,
		`\xff`:          `\\xff`,
	} {
		if got := Text(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
