//go:build deploy

package install

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
)

const (
	chart   = "deploy/helm/saltweir"
	minimal = "image: {repository: registry.example.org/saltweir, tag: '1.0'}\nconfig: {pools: [{masters: [salt1.example.org]}]}\n"
)

// helm runs a verb on a chart, with further values laid over the minimal ones.
func helm(t *testing.T, verb, chart, values string, flags ...string) (output string, ok bool) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("KUBECONFIG", write(t, dir+"/kubeconfig", ""))
	args := []string{"helm", verb, chart, "--values", write(t, dir+"/minimal.yaml", minimal), "--values", write(t, dir+"/values.yaml", values)}
	return try(t, top, append(args, flags...)...)
}

type manifest struct {
	Kind     string
	Metadata struct {
		Name        string
		Annotations map[string]string
	}
	StringData map[string]string `yaml:"stringData"`
	Spec       map[string]any
}

// render returns a chart's objects by "KIND/NAME".
func render(t *testing.T, chart, values string) map[string]manifest {
	t.Helper()
	output, ok := helm(t, "template", chart, values, "--name-template", "saltweir")
	if !ok {
		t.Fatal(output)
	}
	_, documents, _ := strings.Cut(output, "---\n") // helm's own remarks come first
	objects := map[string]manifest{}
	for decoder := yaml.NewDecoder(strings.NewReader(documents)); ; {
		var object manifest
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		check(t, err)
		objects[object.Kind+"/"+object.Metadata.Name] = object
	}
}

func (m manifest) spec(t *testing.T) string {
	text, err := yaml.Marshal(m.Spec)
	check(t, err)
	return string(text)
}

func TestHelmChart(t *testing.T) {
	const everything = `
serviceMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true}
volumes: [{name: tls, secret: {secretName: tls}}]
volumeMounts: [{name: tls, mountPath: /tls}]
config:
  admission: {queue_length: 2000000}
  pools: [{masters: [salt1.example.org]}, {name: second, publish_port: 5505, ret_port: 5506, masters: [salt2.example.org]}]
`
	if output, ok := helm(t, "lint", chart, everything, "--strict"); !ok {
		t.Error(output)
	}
	// The packaged chart is the one that has to carry the rules with it.
	dir := t.TempDir()
	run(t, top, "helm", "package", chart, "--destination", dir)
	archives, err := filepath.Glob(dir + "/*.tgz")
	check(t, err)
	objects := render(t, archives[0], everything)

	text := objects["Secret/saltweir"].StringData["saltweir.yaml"]
	cfg := load(t, text)
	equal(t, "admin", cfg.Admin, "0.0.0.0:4580")
	equal(t, "queue_length", cfg.Admission.QueueLength, 2000000)
	equal(t, "the config that is checked", objects["Secret/saltweir-check"].StringData["saltweir.yaml"], text)
	contains(t, objects["Job/saltweir-check"].spec(t), "- check\n", "mountPath: /tls")

	deployment, service := objects["Deployment/saltweir"].spec(t), objects["Service/saltweir"].spec(t)
	contains(t, deployment, "replicas: 1\n", "type: Recreate", "runAsNonRoot: true", "containerPort: 5506", "claimName: saltweir", "path: /healthz")
	contains(t, service, "externalTrafficPolicy: Local", "port: 4505", "port: 4506", "port: 5505", "port: 5506")
	equal(t, "whether a probe fails with the masters", strings.Contains(deployment, "/readyz"), false)
	equal(t, "whether the load balancer has the admin port", strings.Contains(service, "admin"), false)
	contains(t, objects["ServiceMonitor/saltweir"].spec(t), "port: admin")

	var rules map[string]any
	check(t, yaml.Unmarshal([]byte(read(t, top+"/dashboards/prometheus/saltweir.rules.yml")), &rules))
	if !reflect.DeepEqual(objects["PrometheusRule/saltweir"].Spec, rules) {
		t.Error("the chart's rules are not those of dashboards/")
	}
}

func TestHelmOptions(t *testing.T) {
	objects := render(t, chart, `
replicas: 3
persistence: {enabled: false}
prometheusRule: {enabled: true, runbookURL: "https://wiki.example.org/saltweir"}
config: {admin_web_config: /web/web.yaml, pools: [{policy: spread, masters: [salt1.example.org]}]}
`)
	deployment := objects["Deployment/saltweir"].spec(t)
	contains(t, deployment, "replicas: 3\n", "emptyDir", "tcpSocket")
	equal(t, "whether a probe needs a password", strings.Contains(deployment, "httpGet"), false)
	contains(t, objects["Service/saltweir"].spec(t), "sessionAffinity: ClientIP")
	contains(t, objects["PrometheusRule/saltweir"].spec(t), "https://wiki.example.org/saltweir#master_down")
}

func TestHelmLanesAndLink(t *testing.T) {
	key := write(t, t.TempDir()+"/link.key", linkKeys[0])
	objects := render(t, chart, `
linkKeySecret: link
service: {annotations: {all: x}, pools: {two: {type: NodePort, annotations: {own: z}}}}
config:
  pools:
    - {name: one, policy: lane, masters: [salt1, salt2], link: {drift_after: 1m}}
    - {name: two, policy: lane, masters: [salt2, salt1], link: {drift_after: 1m}}
`)
	cfg := load(t, strings.ReplaceAll(objects["Secret/saltweir"].StringData["saltweir.yaml"], "/etc/saltweir-link/link.key", key))
	for i, name := range []string{"saltweir", "saltweir-two"} {
		pool := cfg.Pools[i]
		equal(t, "the link", *pool.Link, config.Link{Port: 4507, KeyFile: key, DriftAfter: time.Minute})
		equal(t, "a master's port", pool.Masters[0].RetPort, 4506)
		_, ret := pool.ListenPorts()
		contains(t, objects["Deployment/saltweir"].spec(t), fmt.Sprintf("containerPort: %d\n                  name: ret-%d\n", ret, i))
		contains(t, objects["Service/"+name].spec(t), fmt.Sprintf("port: 4506\n      targetPort: ret-%d\n", i), "type: "+[]string{"LoadBalancer", "NodePort"}[i])
		equal(t, name+"'s annotations", fmt.Sprint(objects["Service/"+name].Metadata.Annotations), []string{"map[all:x]", "map[all:x own:z]"}[i])
	}
	for _, name := range []string{"Deployment/saltweir", "Job/saltweir-check"} {
		contains(t, objects[name].spec(t), "secretName: link\n", "mountPath: /etc/saltweir-link\n")
	}
}

func TestHelmRefusesBadValues(t *testing.T) {
	for values, want := range map[string]string{
		"config: {pools: []}": "name your masters",
		"image: {tag: ''}":    "image.tag",
		"replicas: 2":         "set replicas to 1",
		"{replicas: 2, config: {pools: [{policy: spread, masters: [a]}]}}": "cannot share a state folder",
		"config: {admin: '127.0.0.1:1'}":                                   "set by the chart",
		"config: {pools: [{listen: 192.0.2.10, masters: [a]}]}":            "leave listen out",
		"replicaCount: 2": "replicaCount",

		"config: {pools: [{name: one, masters: [a]}, {name: two, masters: [b]}]}": "with service.pools: {two: {}}",
		"service: {pools: {two: {}}}":                                                       `service.pools names "two"`,
		"service: {pools: {default: {typ: NodePort}}}":                                      "typ",
		"{service: {pools: {Lane_2: {}}}, config: {pools: [{name: Lane_2, masters: [a]}]}}": "small letters",
	} {
		if output, ok := helm(t, "template", chart, values); ok || !strings.Contains(output, want) {
			t.Errorf("%s: want a failure with %q, got:\n%s", values, want, output)
		}
	}
}
