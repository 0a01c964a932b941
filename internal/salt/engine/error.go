package engine

// The causes of an Error. They are doctor's codes, and so a promise.
const (
	BadKeyFile  = "link_key_file" // saltweir's own key file cannot be used
	NoEngine    = "no_engine"     // the connection was refused
	Unreachable = "unreachable"   // there is no route, or no answer to the dial
	Silent      = "engine_silent" // connected, but no answer in time
	WrongKey    = "wrong_link_key"
	NotEngine   = "not_engine" // something else has the port
	NoVersion   = "link_version"
	Closed      = "link_closed"
	Failed      = "engine_failed" // it answered with an error, or with what cannot be read
)

// Error says why an engine cannot be asked, and what to do. Its texts are safe to show.
type Error struct{ Cause, Message, Remedy string }

func (e *Error) Error() string { return e.Message + "; " + e.Remedy }
