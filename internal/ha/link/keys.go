package link

// SharesKeys reports whether minions that hold the keys of master from are served by master to with no new auth.
func (l *Links) SharesKeys(from, to string) bool { return false }
