//go:build deploy

package install

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

const laneValues = `
image: {repository: localhost/saltweir, tag: 1.2.3}
linkKeySecret: saltweir-link
service: {pools: {two: {}}}
volumes: [{name: minion, secret: {secretName: minion, defaultMode: 0440}}]
volumeMounts: [{name: minion, mountPath: /minion, readOnly: true}]
config:
  pools:
    - {name: one, policy: lane, masters: [` + masterA + `, ` + masterB + `]}
    - {name: two, policy: lane, masters: [` + masterB + `, ` + masterA + `]}
`

func TestChartInACluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	const release, serving = " saltweir " + chart + " --values /run/values.yaml ", "app.kubernetes.io/name=saltweir"
	write(t, c.path("/run/values.yaml"), laneValues)
	c.shell(t, `podman run --rm --network none `+image+` link-key | kubectl create secret generic saltweir-link --from-file=link.key=/dev/stdin
		cd /run; `+keyPair+`; kubectl create secret generic minion --from-file=minion.pem --from-file=minion.pub`)
	notes := c.shell(t, "cd "+top+"; helm install"+release)
	equal(t, "whether the API server warns", strings.Contains(strings.ToLower(notes), "warning"), false)
	first := c.awaitPod(t, serving)
	services := c.serve(t, first) // with no master up
	one, two := services["saltweir"], services["saltweir-two"]
	contains(t, c.shell(t, notes[strings.Index(notes, "kubectl"):strings.Index(notes, "See whether")]), one, two)

	// upgrade runs `helm upgrade`, and meanwhile the pod of its check.
	var checks []pod
	upgrade := func(t *testing.T, flags string) (checkSaid string, err error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		args := c.enter(c.env + "cd " + top + "; exec helm upgrade" + release + flags)
		helm := exec.CommandContext(ctx, args[0], args[1:]...)
		check(t, helm.Start())
		p := c.awaitPod(t, "job-name=saltweir-check", checks...)
		checks = append(checks, p)
		checkSaid, ok := c.try(t, c.command(t, p, "--rm --network none"))
		phase := map[bool]string{true: "Succeeded", false: "Failed"}[ok]
		c.shell(t, fmt.Sprintf(`kubectl patch pod %s --subresource status --patch '{"status": {"phase": %q}}'`, p.Metadata.Name, phase))
		return checkSaid, helm.Wait()
	}
	said, err := upgrade(t, "--set config.polcy=lane")
	contains(t, said, `unknown key "polcy"`)
	equal(t, "whether a bad upgrade fails", err != nil, true)
	equal(t, "the pod after it", c.awaitPod(t, serving).Metadata.Name, first.Metadata.Name)

	c.run(t, "podman exec "+first.Metadata.Name+" saltweir drain --force "+masterA)
	_, err = upgrade(t, "--set config.identity.id=weir,config.identity.key=/minion/minion.pem,config.identity.master_key=/minion/minion.pub")
	check(t, err)
	second := c.awaitPod(t, serving, first)
	c.run(t, "podman stop --time 30 "+first.Metadata.Name)
	equal(t, "the old pod's exit code", c.run(t, "podman wait "+first.Metadata.Name), "0")
	c.serve(t, second)
	_, status := c.get("http://" + services["saltweir-admin"] + ":4580/api/v1/status")
	contains(t, strings.ReplaceAll(status, " ", ""), `"drained":true`)

	c.run(t, "podman exec "+second.Metadata.Name+" saltweir enable "+masterA)
	_, err = upgrade(t, "")
	check(t, err)
	third := c.awaitPod(t, serving, second)
	c.run(t, "podman stop --time 30 "+second.Metadata.Name)
	c.serve(t, third)

	l, a, b, web := c.salt(t, one, two)
	write(t, l.LinkKeyFile(), c.shell(t, `kubectl get secret saltweir-link --output 'go-template={{index .data "link.key" | base64decode}}'`))
	a.Link()
	b.Link()
	l.Start(a, b)
	l.Start(web)
	l.Step("each lane carries its master's jobs", func(*testing.T) {
		a.Reach(web)
		b.Reach(web)
	})
	l.Step("the link copies a key, and all is well", func(t *testing.T) {
		a.Accept("db", l.NewKey().Public)
		l.Eventually("the key to reach the other master", func() bool { _, ok := try(t, b.Dir, "test", "-e", "pki/minions/db"); return ok })
		var seen string
		defer func() { t.Log(seen) }()
		l.Eventually("status and doctor to be content", func() (ok bool) {
			seen, ok = c.try(t, "for verb in 'status --strict' doctor; do podman exec "+third.Metadata.Name+" saltweir $verb; done")
			return ok
		})
	})

	c.shell(t, "helm uninstall saltweir")
	equal(t, "what is left", c.shell(t, "kubectl get deployments,services,pvc --output name"), "persistentvolumeclaim/saltweir")
}

const keyPair = "openssl genrsa -out minion.pem 2048; openssl rsa -in minion.pem -pubout -out minion.pub"
