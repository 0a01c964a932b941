// Package setup is the work of `saltweir init`: its questions, its files and its last words.
package setup

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/settings"
)

// Dialogue asks questions. Its answers may be typed or piped.
type Dialogue struct {
	in  *bufio.Scanner
	out io.Writer
}

// NewDialogue reads answers from in.
func NewDialogue(in io.Reader, out io.Writer) *Dialogue { return &Dialogue{bufio.NewScanner(in), out} }

// ask reports false at the end of the input.
func (d *Dialogue) ask(question string) (string, bool) {
	fmt.Fprint(d.out, console.Text(question), " ")
	if !d.in.Scan() {
		fmt.Fprintln(d.out)
		return "", false
	}
	return strings.TrimSpace(strings.TrimPrefix(d.in.Text(), "\ufeff")), true
}

// Confirm asks until it is told yes or no. No answer is no.
func (d *Dialogue) Confirm(question string) bool {
	for question += " [y/N]"; ; question = "Answer y or n:" {
		if answer, _ := d.ask(question); isOneOf(answer, "y", "yes", "", "n", "no") {
			return isOneOf(answer, "y", "yes")
		}
	}
}

// Masters asks for masters until it is given an empty line. A line with a mistake is asked for again.
func (d *Dialogue) Masters(flags settings.Flags) (settings.Flags, error) {
	fmt.Fprintln(d.out, "Name your Salt masters, most preferred first, each by its IP address or its name.")
	var mistake error
	for {
		question := "Master 1:"
		if n := len(flags.Masters); n > 0 {
			question = fmt.Sprintf("Master %d (or Enter, if that is all):", n+1)
		}
		line, more := d.ask(question)
		typed := Split(line)
		switch {
		case !more && mistake != nil:
			return flags, fmt.Errorf("%w; nothing was written", mistake)
		case !more && len(flags.Masters) == 0:
			return flags, errors.New("no master was named, so nothing was written; answer the question, or give --master")
		case isOneOf(line, "q", "quit", "exit", "cancel"):
			return flags, errors.New("stopped; nothing was written")
		case isOneOf(line, "", "done", "n", "no", "none"):
			if len(flags.Masters) > 0 {
				return flags, nil
			}
			continue
		case len(typed) == 0 || isOneOf(line, "y", "yes"): // a comment in a pasted list, or word that there is another
			continue
		}
		next := flags
		next.Masters = slices.Concat(flags.Masters, typed)
		if key := yamlKey.FindString(typed[0]); key != "" {
			mistake = fmt.Errorf("%q is a setting, and not a master; `saltweir init --help` has flags for the ports and the transport", strings.TrimSuffix(key, ":"))
		} else {
			next, mistake = d.check(next)
		}
		if mistake == nil {
			flags = next
		} else {
			fmt.Fprintf(d.out, "That line was not taken: %s.\n", console.Text(strings.TrimPrefix(mistake.Error(), "--master: ")))
		}
	}
}

func isOneOf(answer string, words ...string) bool {
	return slices.Contains(words, strings.ToLower(strings.TrimRight(answer, ".!")))
}

// check asks where to listen if a master is on this host, and so has the ports of one of its addresses.
func (d *Dialogue) check(flags settings.Flags) (settings.Flags, error) {
	_, err := settings.FromFlags(flags)
	if err != nil && flags.Listen == "" && strings.Contains(err.Error(), "is saltweir itself") {
		flags.Listen, _ = d.ask("That master is on this host. On which other address of this host shall minions be served?")
		_, err = settings.FromFlags(flags)
	}
	return flags, err
}

var (
	separators = regexp.MustCompile(`[\s\pZ,;"'“”‘’]+`)
	yamlKey    = regexp.MustCompile(`^\w+:$`)
	// Brackets that hold no IPv6 address are those of a YAML list.
	bracketedIPv6 = regexp.MustCompile(`\[[^\[\]]*:[^\[\]]*:[^\[\]]*\](:\d+)?`)
)

// Split finds the masters in a line as it is typed, or pasted from a minion's config or its log.
func Split(line string) (masters []string) {
	line, _, _ = strings.Cut(line, "#")
	for _, word := range separators.Split(line, -1) {
		word = strings.TrimSuffix(strings.TrimPrefix(word, "tcp://"), "/")
		if ipv6 := bracketedIPv6.FindString(word); ipv6 == "" {
			word = strings.Trim(word, "[]")
		} else if strings.Trim(strings.Replace(word, ipv6, "", 1), "[]") == "" {
			word = ipv6
		}
		if !slices.Contains([]string{"", "-", "&", "and", "or", "master:", "masters:"}, strings.ToLower(word)) {
			masters = append(masters, word)
		}
	}
	return masters
}
