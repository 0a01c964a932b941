package unseal

import (
	"strings"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/report"
)

// This file names every field that is ever read out of a plaintext.

const (
	// A longer target is not kept, and who has not returned is then not known.
	maxGlob, maxListed = 1024, 4 << 20
)

func readPublish(load []byte) (*jobs.Publish, bool) {
	p := &jobs.Publish{Job: report.Job{TargetType: "glob"}}
	var target pack.Value
	ok := pack.WalkMap(load, func(name []byte, value pack.Value) {
		switch string(name) {
		case "jid":
			p.JID = jidOf(value)
		case "fun":
			p.Function = functionOf(value)
		case "tgt_type":
			p.TargetType = jobs.CheckedTargetType(text(value))
		case "tgt":
			target = value
		case "traceparent":
			p.Traceparent = text(value)
		}
	})
	// Only these two name minions. Another kind may quote a pillar value.
	switch {
	case p.TargetType == "glob" && len(target) <= maxGlob:
		p.Glob = target.Text()
	case p.TargetType == "list" && len(target) <= maxListed:
		p.List = strings.FieldsFunc(target.Text(), func(r rune) bool { return r == ',' })
		for id := range target.Items() {
			p.List = append(p.List, text(id))
		}
	}
	return p, ok
}

// requestFields point into a plaintext.
type requestFields struct {
	cmd, id, traceparent                 pack.Value
	jid, fun, success, retcode, resource pack.Value
	batch, byMinion                      pack.Value // read only in a syndic's return
}

// readRequest takes the last of a repeated key, as a master does.
func readRequest(load []byte) (f requestFields, ok bool) {
	ok = pack.WalkMap(load, func(name []byte, value pack.Value) {
		switch string(name) {
		case "cmd":
			f.cmd = value
		case "id":
			f.id = value
		case "traceparent":
			f.traceparent = value
		case "jid":
			f.jid = value
		case "fun":
			f.fun = value
		case "success":
			f.success = value
		case "retcode":
			f.retcode = value
		case "resource_id":
			f.resource = value
		case "load":
			f.batch = value
		case "return":
			f.byMinion = value
		}
	})
	return f, ok
}

// eachReturn yields the returns that r carries.
func (f *requestFields) eachReturn(r *report.Request, yield func(jobs.Return)) {
	switch r.Command {
	case "_return":
		ret := jobs.Return{JID: r.Job.JID, Function: r.Job.Function, MinionID: r.MinionID}
		// Salt 3008's minion returns once for each resource that it manages.
		if resource := text(f.resource); resource != "" {
			ret.MinionID = resource
		}
		ret.Success, ret.Retcode = f.verdict()
		yield(ret)
	case "_syndic_return":
		if f.jid != nil {
			f.eachBelow(r.MinionID, yield)
			return
		}
		for job := range f.batch.Items() {
			if fields, ok := readRequest(job); ok {
				fields.eachBelow(r.MinionID, yield)
			}
		}
	}
}

// eachBelow yields the returns of a syndic's minions to one job.
func (f *requestFields) eachBelow(syndic string, yield func(jobs.Return)) {
	ret := jobs.Return{JID: jidOf(f.jid), Function: functionOf(f.fun), Syndic: syndic}
	for id, answer := range f.byMinion.Fields() {
		fields, ok := readRequest(answer)
		if ret.MinionID = text(id); ret.MinionID != "" && ok {
			ret.Success, ret.Retcode = fields.verdict()
			yield(ret)
		}
	}
}

// verdict fails a compound job if any of its functions failed.
func (f *requestFields) verdict() (success bool, retcode int) {
	success, plain := f.success.Bool()
	if code, ok := f.retcode.Int(); ok && plain {
		return success && code == 0, int(code)
	}
	success = true
	eachOf(f.success, func(v pack.Value) {
		if succeeded, ok := v.Bool(); ok && !succeeded {
			success = false
		}
	})
	eachOf(f.retcode, func(v pack.Value) {
		if code, ok := v.Int(); ok && retcode == 0 {
			retcode = int(code)
		}
	})
	return success && retcode == 0, retcode
}

// eachOf visits a value, and those of a compound job's map or list.
func eachOf(v pack.Value, visit func(pack.Value)) {
	visit(v)
	for _, value := range v.Fields() {
		visit(value)
	}
	for item := range v.Items() {
		visit(item)
	}
}

func commandOf(v pack.Value) string {
	if command, ok := envelope.KnownCommand(string(v.Content())); ok {
		return command
	}
	return jobs.Other
}

func jidOf(v pack.Value) string { return jobs.CheckedJID(text(v)) }

func functionOf(v pack.Value) string {
	for range v.Items() {
		return jobs.Compound
	}
	return jobs.CheckedFunction(text(v))
}

func text(v pack.Value) string {
	content := v.Content()
	return string(content[:min(len(content), report.MaxText)])
}
