// Package console is the operator's side of the verbs: it asks a running
// saltweir, and lays the answers out for a terminal.
package console

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/saltweir/saltweir/internal/observe/view"
)

// Printer writes for people. No text that it is given can act on the terminal.
type Printer struct {
	Page string // the URL of saltweir's page; without it there are no links

	out     io.Writer
	colour  bool
	columns int    // to wrap at; 0 if out is no terminal
	keys    string // what top says of the keys, while it reads them
	now     func() time.Time
}

// NewPrinter colours and wraps its output only on a terminal, and heeds NO_COLOR.
func NewPrinter(out io.Writer) *Printer {
	p := &Printer{out: out, now: time.Now}
	if columns, _, ok := terminalSize(out); ok {
		p.columns, p.colour = columns, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return p
}

func terminalSize(out io.Writer) (columns, rows int, ok bool) {
	file, ok := out.(*os.File)
	if !ok {
		return 0, 0, false
	}
	columns, rows, err := term.GetSize(int(file.Fd()))
	return columns, rows, err == nil
}

// JSON writes a value for scripts.
func (p *Printer) JSON(value any) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// JSONLine is JSON for one value of a stream.
func (p *Printer) JSONLine(value any) error { return json.NewEncoder(p.out).Encode(value) }

// Say writes a sentence.
func (p *Printer) Say(format string, args ...any) {
	p.table([]cell{{text: fmt.Sprintf(format, args...)}})
}

// Link names the view of the page that shows what was just printed.
func (p *Printer) Link(to view.Address) {
	if link := to.On(p.Page); link != "" {
		p.blank()
		p.table([]cell{word("On the page: " + link).in(faint)})
	}
}

// Terminal reports whether the output goes straight to a person.
func (p *Printer) Terminal() bool { return p.columns > 0 }

// tone is the parameter of an SGR escape.
type tone string

const (
	plain   tone = ""
	strong  tone = "1"
	faint   tone = "2"
	good    tone = "32"
	caution tone = "33"
	bad     tone = "1;31"
)

type cell struct {
	text  string
	tone  tone
	right bool
}

func text(format string, args ...any) cell { return cell{text: fmt.Sprintf(format, args...)} }
func word[S ~string](s S) cell             { return cell{text: string(s)} }
func number(n int) cell                    { return cell{text: strconv.Itoa(n), right: true} }

func (c cell) in(t tone) cell {
	c.tone = t
	return c
}

// heading makes a table's first row. A leading ">" aligns a title to the right.
func heading(titles ...string) []cell {
	row := make([]cell, len(titles))
	for i, title := range titles {
		row[i].text, row[i].right = strings.CutPrefix(title, ">")
		row[i].tone = faint
	}
	return row
}

// narrowest is the least room in which a last column is wrapped beside the others.
const narrowest = 24

// widest bounds a column. A longer cell, such as an id that a minion chose, pushes out only its own row.
const widest = 64

// table aligns rows. Their last cells may be sentences, and are wrapped.
func (p *Printer) table(rows ...[]cell) {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i].text = Text(row[i].text)
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if columns := displayWidth(row[i].text); columns <= widest {
				widths[i] = max(widths[i], columns)
			}
		}
	}
	var b strings.Builder
	for _, row := range rows {
		line, indent := "", 0
		for i, c := range row {
			switch gap := strings.Repeat(" ", max(widths[i]-displayWidth(c.text), 0)); {
			case c.right:
				line += gap + p.paint(c) + "  "
			case i < len(row)-1:
				line += p.paint(c) + gap + "  "
			default:
				line = p.finish(line, indent, c)
			}
			indent += widths[i] + 2
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, _ = io.WriteString(p.out, b.String()) // a closed pipe ends the process
}

// finish adds the last cell to a line of indent columns.
func (p *Printer) finish(line string, indent int, last cell) string {
	if p.columns == 0 || last.text == "" || indent+displayWidth(last.text) <= p.columns {
		return line + p.paint(last)
	}
	if p.columns-indent < narrowest {
		line, indent = strings.TrimRight(line, " ")+"\n    ", 4
	}
	var parts []string
	for _, part := range wrap(last.text, p.columns-indent) {
		parts = append(parts, p.paint(cell{text: part, tone: last.tone}))
	}
	return line + strings.Join(parts, "\n"+strings.Repeat(" ", indent))
}

func (p *Printer) blank() { _, _ = io.WriteString(p.out, "\n") }

func (p *Printer) paint(c cell) string {
	if !p.colour || c.tone == plain || c.text == "" {
		return c.text
	}
	return "\x1b[" + string(c.tone) + "m" + c.text + "\x1b[0m"
}

func wrap(sentence string, columns int) []string {
	var lines []string
	for _, word := range strings.Fields(sentence) {
		if n := len(lines) - 1; n >= 0 && displayWidth(lines[n])+1+displayWidth(word) <= columns {
			lines[n] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func displayWidth(s string) (columns int) {
	for _, r := range s {
		columns++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns++
		}
	}
	return columns
}

// Text escapes whatever is not printable. Unlike report.Text it leaves a
// backslash alone, so that what saltweir has escaped already is shown as it was sent.
func Text(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}
