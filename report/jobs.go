package report

import "time"

// Job names a job. Its texts have been checked: each is short, and holds only
// letters, digits and the marks that Salt uses in it.
type Job struct {
	JID        string // empty in the return of a job that no master published, such as salt-call's
	Function   string
	TargetType string // empty unless the publish was read
}

// JobTrace is the trace of one job. A sampler decides once for all of its Places.
type JobTrace struct {
	ID   [16]byte
	Root [8]byte // the span of its first publish, or of the JobPart that stands in for it
	// Salt is the span of Salt's own trace that Root is a child of; zero if there is none.
	Salt    [8]byte
	Sampled bool // by Salt
}

// Place is where a span of a job goes. A large job has more traces than one.
type Place struct {
	Job          *JobTrace
	Trace        [16]byte
	Span, Parent [8]byte
}

// Return is one minion's answer to a job, reported once a master has taken it.
type Return struct {
	Job      *Job
	Place    Place
	Request  *Request // that carried it; a syndic's carries many
	MinionID string
	Syndic   string // that passed it on
	Start    time.Time
	Success  bool
	Retcode  int
	Repeat   bool // the minion has returned this job before
}

// JobPart is the root of a job's trace where no publish is: of part 1 if the
// publish was not read, and of each further part of a large job.
type JobPart struct {
	Job        *Job
	Place      Place
	Pool       string
	Number     int
	Start, End time.Time
}

// KeyTrouble says why the keys of one folder under session_keys open nothing.
type KeyTrouble struct {
	Path    string
	Problem string // with no peer's text that is not escaped
	Remedy  string
}

func (*Return) event()  {}
func (*JobPart) event() {}
