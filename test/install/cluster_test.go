//go:build deploy

package install

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// cluster is a real etcd, API server and controller manager. A kubelet would change the kernel's
// settings, so the test does a node's work: it runs each pod under podman, and routes each Service to it.
type cluster struct {
	containerHost
	env string // what helm and kubectl need
}

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: test,
 clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: %s/ca.crt}}],
 users: [{name: test, user: {token: test}}], contexts: [{name: test, context: {cluster: test, user: test, namespace: salt}}]}`

func startCluster(t *testing.T) cluster {
	t.Helper()
	tools := ""
	for _, name := range []string{"helm", "kubectl"} {
		path, err := exec.LookPath(name)
		if err != nil {
			t.Fatalf("%v; use `make test-shipped`", err)
		}
		tools += strings.TrimSuffix(path, "/"+name) + ":"
	}
	h, l := bootContainerHost(t), lab.NamespacesOnly(t)
	ca := l.Authority()
	ca.Issue("server", time.Hour, "127.0.0.1")
	config, key := write(t, l.Dir+"/kubeconfig", fmt.Sprintf(kubeconfig, ca.Dir)), ca.Dir+"/server.key"
	c := cluster{h, "export PATH=" + tools + "$PATH KUBECONFIG=" + config + "; "}
	start := func(args ...string) {
		l.Other(args[0], "nsenter", append([]string{"--target", h.network.ID(), "--net"}, args...)...)
	}
	start("etcd", "--data-dir", l.Dir+"/etcd", "--listen-client-urls", "http://127.0.0.1:2379", "--advertise-client-urls", "http://127.0.0.1:2379",
		"--listen-peer-urls", "http://127.0.0.1:2380", "--unsafe-no-fsync")
	start("kube-apiserver", "--etcd-servers", "http://127.0.0.1:2379", "--bind-address", "127.0.0.1", "--advertise-address", hostAddress,
		"--tls-cert-file", ca.Dir+"/server.crt", "--tls-private-key-file", key, "--token-auth-file", write(t, l.Dir+"/tokens", "test,test,1,system:masters\n"),
		"--service-account-key-file", ca.Dir+"/server.crt", "--service-account-signing-key-file", key, "--service-account-issuer", "test",
		"--service-cluster-ip-range", serviceNetwork, "--watch-cache=false") // the cache needs a later etcd
	l.Eventually("the API server", func() bool { _, ok := c.try(t, c.env+"kubectl get --raw /readyz"); return ok })
	start("kube-controller-manager", "--kubeconfig", config, "--secure-port", "0", "--leader-elect=false", "--feature-gates", "WatchListClient=false",
		"--controllers", "deployment,replicaset,job,serviceaccount,garbagecollector")
	c.shell(t, "kubectl create namespace salt; kubectl label namespace salt pod-security.kubernetes.io/enforce=restricted")
	return c
}

func (c cluster) shell(t *testing.T, script string) string {
	t.Helper()
	return c.run(t, c.env+script)
}

func (c cluster) decode(t *testing.T, what string, v any) {
	t.Helper()
	check(t, json.Unmarshal([]byte(c.shell(t, "kubectl get --output json "+what)), v))
}

const serviceNetwork, podAddress = "198.51.100.0/24", "10.88.0.10"

type probe struct{ HTTPGet struct{ Path, Port string } }

// pod is as much of a pod as the chart uses.
type pod struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Spec struct {
		SecurityContext struct{ RunAsUser, RunAsGroup, FSGroup int }
		Containers      [1]struct {
			Image string
			Args  []string
			Ports []struct {
				Name          string
				ContainerPort int
			}
			VolumeMounts []struct {
				Name, MountPath string
				ReadOnly        bool
			}
			SecurityContext struct {
				ReadOnlyRootFilesystem, AllowPrivilegeEscalation bool
				Capabilities                                     struct{ Drop []string }
			}
			StartupProbe, ReadinessProbe, LivenessProbe probe
		}
		Volumes []struct {
			Name   string
			Secret *struct {
				SecretName  string
				DefaultMode int
			}
			PersistentVolumeClaim struct{ ClaimName string }
		}
	}
}

// awaitPod waits for the one pod that a selector matches, other than those already seen.
func (c cluster) awaitPod(t *testing.T, selector string, seen ...pod) pod {
	t.Helper()
	var pods struct{ Items []pod }
	await(t, "a pod with "+selector, func() bool {
		pods.Items = nil
		c.decode(t, "pods --selector "+selector, &pods)
		return len(pods.Items) == 1 && !slices.ContainsFunc(seen, func(p pod) bool { return p.Metadata.Name == pods.Items[0].Metadata.Name })
	})
	return pods.Items[0]
}

// command lays out a pod's volumes as a kubelet would, and returns the command that runs its container.
func (c cluster) command(t *testing.T, p pod, flags string) string {
	t.Helper()
	ids, container, folders := p.Spec.SecurityContext, p.Spec.Containers[0], map[string]string{}
	for _, volume := range p.Spec.Volumes {
		if volume.Secret == nil {
			claim := volume.PersistentVolumeClaim.ClaimName
			folders[volume.Name] = "/run/claims/" + claim
			c.shell(t, fmt.Sprintf("kubectl get pvc %s; install -d -m 2775 -g %d /run/claims/%[1]s", claim, ids.FSGroup))
			continue
		}
		var secret struct{ Data map[string][]byte }
		c.decode(t, "secret "+volume.Secret.SecretName, &secret)
		folder := "/run/pods/" + p.Metadata.Name + "/" + volume.Name
		for name, content := range secret.Data {
			write(t, c.path(folder+"/..data/"+name), string(content))
		}
		c.run(t, fmt.Sprintf("cd %s; chgrp -R %d .; chmod %o ..data/*; ln -s ..data/* .", folder, ids.FSGroup, volume.Secret.DefaultMode|0o440))
		folders[volume.Name] = folder
	}
	for _, mount := range container.VolumeMounts {
		flags += fmt.Sprintf(" --mount type=bind,src=%s,dst=%s,ro=%v", folders[mount.Name], mount.MountPath, mount.ReadOnly)
	}
	limits := container.SecurityContext
	return fmt.Sprintf("podman run %s --name %s --user %d:%d --group-add %d --read-only=%v --read-only-tmpfs=false --security-opt no-new-privileges=%v --cap-drop %s %s %s",
		flags, p.Metadata.Name, ids.RunAsUser, ids.RunAsGroup, ids.FSGroup, limits.ReadOnlyRootFilesystem, !limits.AllowPrivilegeEscalation,
		strings.Join(limits.Capabilities.Drop, ","), container.Image, strings.Join(container.Args, " "))
}

func (p pod) port(name string) int {
	for _, port := range p.Spec.Containers[0].Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return 0
}

// serve runs a pod until its three probes pass, and routes the Services that select it. It returns their addresses by name.
func (c cluster) serve(t *testing.T, p pod) map[string]string {
	t.Helper()
	c.run(t, c.command(t, p, "--detach --ip "+podAddress+" --mac-address 02:00:00:00:00:10"))
	container := p.Spec.Containers[0]
	for _, probe := range []probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		url := fmt.Sprintf("http://%s:%d%s", podAddress, p.port(probe.HTTPGet.Port), probe.HTTPGet.Path)
		await(t, "the probe of "+url, func() bool { code, _ := c.get(url); return code == 200 })
	}

	var services struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct {
				ClusterIP string
				Selector  map[string]string
				Ports     []struct {
					Port       int
					TargetPort string
				}
			}
		}
	}
	c.decode(t, "services", &services)
	addresses, rules := map[string]string{}, ""
	for _, service := range services.Items {
		addresses[service.Metadata.Name] = service.Spec.ClusterIP
		for label, value := range service.Spec.Selector {
			equal(t, "the pod's "+label, p.Metadata.Labels[label], value)
		}
		for _, port := range service.Spec.Ports {
			rules += fmt.Sprintf("ip daddr %s tcp dport %d dnat to %s:%d\n", service.Spec.ClusterIP, port.Port, podAddress, p.port(port.TargetPort))
		}
	}
	write(t, c.path("/run/services.nft"), "table ip services\nflush table ip services\ntable ip services { chain out { type nat hook output priority -101\n"+rules+"}\n}\n")
	c.run(t, "nft --file /run/services.nft; ip route replace "+serviceNetwork+" dev podman0")
	return addresses
}
