package standin

// TakeKey gives m another master's AES key, and a serial far above that one's, as saltweir's engine does
// for a standby. For the two to share their session keys as well, make one the other's Config.Before.
func (m *Master) TakeKey(from *Master) {
	from.mu.Lock()
	key, serial := from.shared.Load(), from.serial
	from.mu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shared.Store(key)
	m.serial = serial + 1<<20
}
