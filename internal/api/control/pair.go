package control

// ExpectReconnects says that minions' connections are about to be reset.
const ExpectReconnects Command[struct{}, struct{}] = "expect-reconnects"
