package lab

// Trace turns on Salt 3008's own tracing in a daemon that has not started. Its
// spans go to an OTLP/HTTP endpoint. The packages are installed on first use.
func (l *Lab) Trace(daemon *Process, settings Settings, endpoint string) {
	l.t.Helper()
	daemon.Env = append(daemon.Env, "PYTHONPATH="+l.Packages("opentelemetry"), "OTEL_BSP_SCHEDULE_DELAY=200")
	settings["tracing"] = Settings{"enabled": true, "exporter": "otlp-http", "endpoint": endpoint + "/v1/traces"}
}
