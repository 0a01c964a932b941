package placement

// Restore has a new Policy go on from one under which these masters serve, and those served last.
func (p *Policy) Restore(serving, served []string) {
	p.Commit(served)
	p.Commit(serving)
}
