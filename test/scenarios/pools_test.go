//go:build integration

package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-zeromq/zmq4"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/test/lab"
)

func TestAnAllowedClearCommandReachesItsWorkerPool(t *testing.T) {
	t.Parallel()
	l := lab.New(t, zeromq3008)
	s := newSite(l, 1, 0)
	master := s.masters[0]
	delete(master.Settings, "worker_threads")
	pools := map[string][]string{"auth": {"_auth"}, "tokens": {"mk_token", "get_token"}, "jobs": {"publish", "runner", "wheel"}, "rest": {"*"}}
	settings := lab.Settings{}
	for name, commands := range pools {
		settings[name] = lab.Settings{"worker_count": 1, "commands": commands}
	}
	master.Settings["worker_pools"] = settings
	s.proxy.Pool["allow_commands"] = slices.Concat(pools["tokens"], pools["jobs"])
	l.Start(master)
	l.Start(s.proxy)
	s.proxy.AwaitActive(master)

	for _, pool := range []string{"tokens", "jobs"} {
		for _, command := range pools[pool] {
			for way, address := range map[string]string{"directly": master.Addr, "through saltweir": s.proxy.Addr} {
				received := "Clear payload received with command " + command
				before := len(master.Logged(received))
				askInClear(t, address, command)
				l.Eventually("a worker to log "+command, func() bool { return len(master.Logged(received)) > before })
				worker, _ := strconv.Atoi(strings.Fields(master.Logged(received)[before])[1])
				for name := range pools {
					if served := slices.Contains(master.Children("MWorker-"+name), worker); served != (name == pool) {
						t.Errorf("%s, sent %s: served by pool %s is %v, want pool %s", command, way, name, served, pool)
					}
				}
			}
		}
	}
}

// askInClear sends a command without credentials, and waits for the master to turn it down.
func askInClear(t *testing.T, address, command string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	body, err := msgpack.Marshal(map[string]any{"enc": "clear", "version": 3, "load": map[string]any{"cmd": command}})
	if err != nil {
		t.Fatal(err)
	}
	socket := zmq4.NewReq(ctx)
	defer socket.Close()
	if err := socket.Dial(fmt.Sprintf("tcp://%s:4506", address)); err != nil {
		t.Fatal(err)
	}
	if err := socket.Send(zmq4.NewMsg(body)); err != nil {
		t.Fatal(err)
	}
	if _, err := socket.Recv(); err != nil {
		t.Fatalf("%s got no reply from %s: %v", command, address, err)
	}
}
