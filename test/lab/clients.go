package lab

import (
	"net"
	"strconv"
)

const apiPort = 8000

// API gives a master that has not started the settings of salt-api, with no TLS. It
// returns a function that starts it once the master runs, and gives its URL.
func (m *Master) API() (start func() string) {
	m.Settings["rest_tornado"] = Settings{"address": m.Addr, "port": apiPort, "disable_ssl": true}
	m.Settings["netapi_enable_clients"] = []string{"local"}
	m.Settings["api_logfile"], m.Settings["api_pidfile"] = m.Dir+"/api.log", m.Dir+"/api.pid"
	return func() string {
		m.lab.t.Helper()
		api, address := m.lab.newProcess("salt-api of "+m.Name), net.JoinHostPort(m.Addr, strconv.Itoa(apiPort))
		api.spawn(m.saltCommand("salt-api", "--config-dir", m.Dir))
		m.lab.Eventually("salt-api to listen", func() bool { return listens(address) })
		return "http://" + address
	}
}

// PlainSalt starts `salt` as people type it, which prints a JSON object for each
// minion. Salt's --static sends any command through batch mode.
func (m *Master) PlainSalt(args ...string) *Command {
	m.lab.t.Helper()
	return m.lab.command(m.Process, m.Dir, "salt", args)
}
