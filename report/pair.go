package report

import "time"

// Progress is how far one host of a pair has got with one master's publishes.
// The hosts exchange its JSON form, so its field names are a promise.
type Progress struct {
	Last Mark   `json:"last"` // the last that it has dealt with, or its own start if there was none
	Owed []Owed `json:"owed,omitempty"`
}

// Owed names minions that have yet to be sent a publish, and all that follow it.
type Owed struct {
	First   Mark     `json:"first"`
	Minions []string `json:"minions"`
}

// Mark names a publish to the other host, which gets the same bytes. A host that has not got it goes by the age.
type Mark struct {
	Digest uint64        `json:"digest"`
	Age    time.Duration `json:"age_ns"`
}
