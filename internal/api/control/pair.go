package control

// ExpectReconnects says that minions' connections are about to be reset.
const ExpectReconnects Command[struct{}, struct{}] = "expect-reconnects"

// Passive says that the other host holds the shared address. It lapses unless it is repeated.
const Passive Command[PassiveRequest, struct{}] = "passive"

// PassiveRequest names the pools in which the other host has minions.
type PassiveRequest struct {
	Pools []string `json:"pools"`
}
