package engine

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/saltweir/saltweir/report"
)

const (
	// maxValues bounds what a message becomes in memory: three bytes of JSON can ask for a whole Summary.
	maxValues   = 1 << 19
	maxSentence = 1000
)

var errMalformed = errors.New("a message cannot be read")

// refusal is the sentence of an answer that is an error.
type refusal string

func (r refusal) Error() string { return Sentence(string(r)) }

// Sentence makes a sentence of an engine's safe to show, and bounds it.
func Sentence(s string) string { return report.Text(s[:min(len(s), maxSentence)]) }

// WriteMessage writes a question or an answer.
func WriteMessage(w io.Writer, message any) error {
	body, err := json.Marshal(message)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	}
	return err
}

// ReadMessage reads a question or an answer, and not a byte beyond it.
func ReadMessage(r io.Reader, message any) error {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > MaxMessage {
		return fmt.Errorf("%w: it claims %d bytes", errMalformed, size)
	}
	body, err := io.ReadAll(io.LimitReader(r, size)) // a length alone reserves no memory
	switch {
	case err != nil:
		return err
	case int64(len(body)) < size:
		return io.ErrUnexpectedEOF
	case countValues(body) > maxValues:
		return fmt.Errorf("%w: it holds over %d values", errMalformed, maxValues)
	}
	var failure *struct {
		Error refusal `json:"error"`
	}
	switch err := json.Unmarshal(body, &failure); {
	case err != nil || failure == nil:
		return fmt.Errorf("%w: it is no JSON object", errMalformed)
	case failure.Error != "":
		return failure.Error
	}
	if err := json.Unmarshal(body, message); err != nil {
		return fmt.Errorf("%w: %s", errMalformed, Sentence(err.Error()))
	}
	return nil
}

// countValues counts the commas between JSON's values. It leaves out those among
// a job's minions, which can be a whole fleet and take little more than their text.
func countValues(body []byte) (n int) {
	var text, key []byte
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '"':
			start := i + 1
			for i++; i < len(body) && body[i] != '"'; i++ {
				if body[i] == '\\' {
					i++
				}
			}
			text = body[start:min(i, len(body))]
		case ':':
			key = text
		case ']', '}':
			key = nil
		case ',':
			if string(key) != "minions" {
				n++
			}
		}
	}
	return n
}
