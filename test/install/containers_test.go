//go:build deploy

package install

import (
	"fmt"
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

func TestImage(t *testing.T) {
	t.Parallel()
	h := bootContainerHost(t)
	const container = "podman run --rm --network none "
	equal(t, "its version", h.run(t, container+image+" version"), "saltweir 1.2.3")
	contains(t, h.fail(t, container+image), "/etc/saltweir/saltweir.yaml")
	contains(t, h.run(t, container+image+" demo --once --pause 0s"), demoEnd)
	equal(t, "its programs", h.run(t, "cd $(podman image mount "+image+"); find . -type f -executable"), "./usr/bin/saltweir")

	l, a, _, web := h.salt(t, hostAddress)
	l.Start(a)
	start := "podman run -d --replace --name saltweir --restart unless-stopped --network host --env TZ=Asia/Tokyo -v saltweir:/var/lib/saltweir " +
		image + " run --listen " + hostAddress + " --master " + masterA + " --master " + masterB
	h.run(t, start)
	l.Start(web)
	a.Reach(web)
	equal(t, "its user", h.run(t, "stat -c %u /proc/$(podman inspect --type container --format '{{.State.Pid}}' saltweir)"), "65532")
	contains(t, h.run(t, "podman logs saltweir"), "+09:00")

	h.run(t, "podman exec saltweir saltweir drain "+masterB+"; podman exec saltweir saltweir upgrade")
	a.Ping(web)
	h.run(t, "podman stop --time 60 saltweir")
	equal(t, "its exit code", h.run(t, "podman wait saltweir"), "0")

	h.run(t, start)
	a.Reach(web)
	status, _ := h.try(t, "podman exec saltweir saltweir status --json")
	contains(t, strings.ReplaceAll(status, " ", ""), `"drained":true`)
}

// TestComposeUp runs the stack but for Grafana and Jaeger. No registry is asked, so
// the images of Prometheus and Alertmanager are made of Debian's programs.
func TestComposeUp(t *testing.T) {
	t.Parallel()
	h := bootContainerHost(t)
	h.run(t, "mkdir /run/tree; cd "+top+"; cp -R deploy dashboards /run/tree; podman tag "+image+" compose_saltweir")
	for name, program := range map[string]string{"prometheus": "/usr/bin/prometheus", "alertmanager": "/usr/bin/prometheus-alertmanager"} {
		tag := regexp.MustCompile(`image: (prom/` + name + `:.*)`).FindStringSubmatch(read(t, top+"/deploy/compose/compose.yaml"))[1]
		h.run(t, fmt.Sprintf(`tar -chC / $(echo %[1]s $(ldd %[1]s | grep -o '/[^ ]*') /usr/share/prometheus/alertmanager/*.tmpl | sed 's,\(^\| \)/, ,g') |
			podman import --quiet --change 'ENTRYPOINT ["%[1]s"]' - %[2]s`, program, tag))
	}
	const dir = "/run/tree/deploy/compose"
	// Root may not be allowed to raise a limit.
	h.run(t, `cd `+dir+`; sed -i "s/nofile: .*/nofile: $(ulimit -Hn)\\n      nproc: 4096/" compose.yaml
		sed -i 's/salt1.example.org/`+masterA+`/; s/salt2.example.org/`+masterB+`/' saltweir/saltweir.yaml
		printf 'GRAFANA_PASSWORD=test\nSALTWEIR_ADDRESS=`+hostAddress+`\n' >.env
		podman system service --time 0 unix:///run/podman.sock >>/run/services.log 2>&1 &`)
	await(t, "podman's socket", func() bool { _, err := os.Stat(h.path("/run/podman.sock")); return err == nil })
	const compose = "cd " + dir + "; DOCKER_HOST=unix:///run/podman.sock docker-compose "
	h.run(t, compose+"up -d --no-build saltweir prometheus alertmanager")

	shows := func(what, url, text string) {
		t.Helper()
		await(t, what, func() bool { _, body := h.get(url); return strings.Contains(body, text) })
	}
	shows("Prometheus to scrape saltweir", "http://127.0.0.1:9090/api/v1/query?query=saltweir_build_info", `"version":"1.2.3"`)
	shows("Alertmanager to hear that no master is up", "http://127.0.0.1:9093/api/v2/alerts", `"alertname":"Saltweir`)

	// This release of Compose leaves exec to Docker's own client.
	h.run(t, "sed -i 's/, "+masterB+"//' "+dir+"/saltweir/saltweir.yaml; podman exec compose_saltweir_1 saltweir reload")
	await(t, "the second master to leave the status", func() bool {
		_, status := h.get("http://127.0.0.1:4580/api/v1/status")
		return strings.Contains(status, masterA) && !strings.Contains(status, masterB)
	})

	l, a, _, web := h.salt(t, hostAddress)
	l.Start(a, web)
	a.Reach(web)
	shows("the minion on the admin port", "http://127.0.0.1:4580/api/v1/minions", `"web"`)
	if code, _ := h.get("http://" + hostAddress + ":4580/"); code != 0 {
		t.Error("the admin port is open to other hosts")
	}

	h.run(t, compose+"down")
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
	page := load(t, read(t, roots+"/saltweir/etc/saltweir/saltweir.yaml")).Alerts.StatusURL
	equal(t, "where links to the page lead", page, "http://127.0.0.1:4580")
	contains(t, run(t, roots, "promtool", "check", "config", "prometheus/etc/prometheus/prometheus.yml"), "1 rule files found")
	run(t, roots, "amtool", "check-config", "alertmanager/etc/alertmanager/alertmanager.yml")

	var provisioning struct {
		Providers []struct{ Options struct{ Path string } }
	}
	check(t, yaml.Unmarshal([]byte(read(t, roots+"/grafana/etc/grafana/provisioning/dashboards/saltweir.yaml")), &provisioning))
	contains(t, read(t, filepath.Join(roots, "grafana", provisioning.Providers[0].Options.Path, "overview.json")), `"panels"`)
	contains(t, read(t, roots+"/grafana/etc/grafana/provisioning/datasources/saltweir.yaml"), "http://prometheus:9090", "http://jaeger:16686")
}
