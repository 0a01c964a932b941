package lab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// Trace turns on Salt 3008's own tracing in a daemon that has not started. Its
// spans go to an OTLP/HTTP endpoint. The packages are installed on first use.
func (l *Lab) Trace(daemon *Process, settings Settings, endpoint string) {
	l.t.Helper()
	packages, err := installOpenTelemetry(l.Python())
	l.check(err)
	daemon.Env = append(daemon.Env, "PYTHONPATH="+packages, "OTEL_BSP_SCHEDULE_DELAY=200")
	settings["tracing"] = Settings{"enabled": true, "exporter": "otlp-http", "endpoint": endpoint + "/v1/traces"}
}

func installOpenTelemetry(python string) (string, error) {
	requirements, err := embedded.ReadFile("requirements/opentelemetry.txt")
	if err != nil {
		return "", err
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(requirements)
	packages := filepath.Join(cache, fmt.Sprintf("opentelemetry-%x", digest[:5]))

	installing.Lock()
	defer installing.Unlock()
	if _, err := os.Stat(packages); err == nil {
		return packages, nil
	}
	draft, list := packages+".draft", packages+".txt"
	defer os.Remove(list)
	if err := os.RemoveAll(draft); err != nil {
		return "", err
	}
	if err := os.WriteFile(list, requirements, 0o644); err != nil {
		return "", err
	}
	err = runTool(python, "-m", "pip", "install",
		"--quiet", "--disable-pip-version-check", "--compile", "--no-deps", "--target", draft, "--requirement", list)
	if err != nil {
		return "", fmt.Errorf("installing OpenTelemetry for Salt: %w", err)
	}
	return packages, os.Rename(draft, packages)
}
