package notify

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
)

// A message has each alert twice. Slack shows the blocks, whose plain_text it
// never parses. Mattermost ignores them and shows the text, in which it leaves
// a code block alone.
type chatMessage struct {
	Text   string      `json:"text"`
	Blocks []chatBlock `json:"blocks"`
}

type chatBlock struct {
	Type     string     `json:"type"`
	Text     *chatText  `json:"text,omitempty"`
	Elements []chatText `json:"elements,omitempty"`
}

type chatText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji *bool  `json:"emoji,omitempty"`
}

// With ten alerts, this keeps within Mattermost's 16,383 characters for a message.
const maxChatLine = 500

func chatBody(alerts []alert, _ time.Time) any {
	var message chatMessage
	var parts []string
	for _, a := range alerts {
		title, lines := fmt.Sprintf("%s: %s", strings.ToUpper(string(a.Severity)), a.Name), []string{a.Message, a.Remedy}
		when := "since " + a.Since.Format(time.RFC3339)
		if a.Status == resolved {
			title, lines = "RESOLVED: "+a.Name, []string{"was: " + a.Message}
			when = fmt.Sprintf("from %s for %v", a.Since.Format(time.RFC3339), a.Ended.Sub(a.Since).Round(time.Second))
			if a.Note != "" {
				lines = append(lines, a.Note)
			}
		}
		about := []string{a.Instance, when}
		for _, name := range slices.Sorted(maps.Keys(a.Labels)) {
			about = append(about, name+"="+a.Labels[name])
		}
		lines = append(lines, strings.Join(about, ", "))
		for i, line := range lines {
			if lines[i] = fmt.Sprintf("%.*s", maxChatLine, inert(line)); lines[i] != inert(line) {
				lines[i] += "…"
			}
		}
		body, links := strings.Join(lines, "\n"), "Runbook: "+a.RunbookURL
		if a.ViewURL != "" {
			links += " Status: " + a.ViewURL
		}
		parts = append(parts, fmt.Sprintf("%s\n```\n%s\n```\n%s", title, body, links))
		message.Blocks = append(message.Blocks,
			chatBlock{Type: "header", Text: &chatText{Type: "plain_text", Text: title}},
			chatBlock{Type: "section", Text: &chatText{Type: "plain_text", Text: body, Emoji: new(false)}},
			chatBlock{Type: "context", Elements: []chatText{{Type: "mrkdwn", Text: links}}},
		)
	}
	message.Text = strings.Join(parts, "\n")
	return message
}

// Both chats act on <...> even within a code block, and Mattermost would show
// Slack's escapes as they are. So these give way to characters that look like them.
var lookAlikes = strings.NewReplacer("<", "‹", ">", "›", "&", "＆", "@", "＠", "`", "'", "://", ":∕∕", "](", "］(")

// inert gives one line that cannot mention anyone, hide a link, or leave a code block.
func inert(text string) string {
	return lookAlikes.Replace(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
}
