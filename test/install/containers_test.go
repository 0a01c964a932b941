//go:build deploy

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// TestDockerfileBuilds runs the Dockerfile's compile step on the files that .dockerignore lets through.
func TestDockerfileBuilds(t *testing.T) {
	context := t.TempDir()
	for line := range strings.Lines(read(t, top+"/.dockerignore")) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "!"); ok {
			run(t, top, "cp", "-R", name, context)
		}
	}
	dockerfile := read(t, top+"/deploy/container/Dockerfile")
	step := regexp.MustCompile(`(?m)^RUN (.* go build .*)$`).FindStringSubmatch(dockerfile)
	if step == nil {
		t.Fatal("the Dockerfile has no line that runs go build")
	}
	run(t, context, "env", "TARGETARCH="+runtime.GOARCH, "VERSION=1.2.3", "sh", "-c", step[1])
	equal(t, "its version", run(t, context, context+"/out/saltweir", "version"), "saltweir 1.2.3")
	contains(t, dockerfile, " golang:"+regexp.MustCompile(`\ngo (\d+\.\d+)`).FindStringSubmatch(read(t, top+"/go.mod"))[1]+" ")
}

func TestComposeStack(t *testing.T) {
	dir := top + "/deploy/compose"
	compose := []string{"docker", "compose"}
	if _, err := exec.LookPath("docker-compose"); err == nil {
		compose = []string{"docker-compose"}
	}
	t.Setenv("GRAFANA_PASSWORD", "test")
	run(t, dir, append(compose, "--file", "compose.yaml", "config", "--quiet")...)

	var stack struct {
		Services map[string]struct{ Ports, Volumes []string }
	}
	check(t, yaml.Unmarshal([]byte(read(t, dir+"/compose.yaml")), &stack))
	// Each container's files are laid out as it would see them.
	roots := t.TempDir()
	for name, service := range stack.Services {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") && !strings.HasSuffix(port, ":4505") && !strings.HasSuffix(port, ":4506") {
				t.Errorf("%s opens %s to other hosts", name, port)
			}
		}
		for _, volume := range service.Volumes {
			if parts := strings.Split(volume, ":"); strings.HasPrefix(parts[0], ".") {
				target := filepath.Join(roots, name, parts[1])
				check(t, os.MkdirAll(filepath.Dir(target), 0o755))
				run(t, dir, "cp", "-R", parts[0], target)
			}
		}
	}
	load(t, read(t, roots+"/saltweir/etc/saltweir/saltweir.yaml"))
	contains(t, run(t, roots, "promtool", "check", "config", "prometheus/etc/prometheus/prometheus.yml"), "1 rule files found")
	run(t, roots, "amtool", "check-config", "alertmanager/etc/alertmanager/alertmanager.yml")

	var provisioning struct {
		Providers []struct{ Options struct{ Path string } }
	}
	check(t, yaml.Unmarshal([]byte(read(t, roots+"/grafana/etc/grafana/provisioning/dashboards/saltweir.yaml")), &provisioning))
	contains(t, read(t, filepath.Join(roots, "grafana", provisioning.Providers[0].Options.Path, "overview.json")), `"panels"`)
	contains(t, read(t, roots+"/grafana/etc/grafana/provisioning/datasources/saltweir.yaml"), "http://prometheus:9090", "http://jaeger:16686")
}
