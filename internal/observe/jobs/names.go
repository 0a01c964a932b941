package jobs

import "strings"

const (
	maxName = 64
	// Other stands for a name that has not the shape of one.
	Other = "other"
	// Poll is what the salt command publishes every few seconds while it waits.
	Poll = "saltutil.find_job"
	// Compound stands for the functions of a job that has several.
	Compound = "compound"
)

// CheckedJID is empty for the words by which a minion says that it has no jid.
func CheckedJID(jid string) string {
	if jid == "req" || jid == "nocache" || !isName(jid, "_-") {
		return ""
	}
	return jid
}

// CheckedFunction lets only module.function through: what an operator types in
// its place by mistake is often an argument.
func CheckedFunction(name string) string {
	module, function, _ := strings.Cut(name, ".")
	if !isName(module, "_-") || !isName(function, "_") {
		return Other
	}
	return name
}

// CheckedCall is CheckedFunction for a name that may be a runner's or a wheel function's.
func CheckedCall(name string) string {
	if client, rest, _ := strings.Cut(name, "."); (client == "runner" || client == "wheel") && CheckedFunction(rest) == rest {
		return name
	}
	return CheckedFunction(name)
}

// CheckedTargetType lets only a word through.
func CheckedTargetType(name string) string {
	if !isName(name, "_") {
		return Other
	}
	return name
}

// isName reports whether name is short, and holds only letters, digits and marks.
func isName(name, marks string) bool {
	for _, c := range []byte(name[:min(len(name), maxName)]) {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && strings.IndexByte(marks, c) < 0 {
			return false
		}
	}
	return len(name) > 0 && len(name) <= maxName
}

// MaxTarget bounds a target that is kept.
const MaxTarget = 1000

// Cut bounds an engine's text. It copies what it cuts, so that the rest can be freed.
func Cut(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "..."
}
