package lab

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// proc is a process as /proc shows it.
type proc struct {
	pid, parent, group int
	state              string
}

// signalTree signals a process group and any group that its members have
// started, and returns all those groups.
func signalTree(group int, signal syscall.Signal) []int {
	groups := []int{group}
	for _, p := range tree(groups) {
		if !slices.Contains(groups, p.group) {
			groups = append(groups, p.group)
		}
	}
	for _, group := range groups {
		_ = syscall.Kill(-group, signal) // it fails only if the group has ended
	}
	return groups
}

// tree returns the live members of some process groups, and their descendants.
func tree(groups []int) []proc {
	all := liveProcesses()
	var members []proc
	for _, p := range all {
		if slices.Contains(groups, p.group) {
			members = append(members, p)
		}
	}
	for i := 0; i < len(members); i++ {
		for _, p := range all {
			if p.parent == members[i].pid && !slices.Contains(groups, p.group) {
				members = append(members, p)
			}
		}
	}
	return members
}

func liveProcesses() []proc {
	entries, _ := os.ReadDir("/proc")
	var live []proc
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue
		}
		// The fields follow the name, which may itself hold spaces and brackets.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		const state, parent, group, threads = 0, 1, 2, 17
		// A zombie's sockets stay open until its other threads have ended too.
		if len(fields) <= threads || fields[state] == "Z" && fields[threads] == "1" {
			continue
		}
		p := proc{pid: pid, state: fields[state]}
		p.parent, _ = strconv.Atoi(fields[parent])
		p.group, _ = strconv.Atoi(fields[group])
		live = append(live, p)
	}
	return live
}
