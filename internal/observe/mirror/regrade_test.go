package mirror

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/saltweir/saltweir/report"
)

// gradedProxy has one master with no link, and a grade for it that came with a handover.
type gradedProxy struct{ grade report.Mirror }

func (*gradedProxy) Status() report.Status {
	return report.Status{Pools: []report.PoolStatus{{Name: "p", Masters: []report.MasterStatus{{Address: "a", Link: report.LinkOff}}}}}
}

func (p *gradedProxy) SetMirror(_, _ string, m report.Mirror) { p.grade = m }

func TestAGradeFromBeforeTheRunDoesNotStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proxy := &gradedProxy{report.MirrorCold}
		ctx, cancel := context.WithTimeout(t.Context(), gradeEvery)
		defer cancel()
		if err := New().Run(ctx, proxy); err != nil || proxy.grade != report.MirrorOff {
			t.Errorf("the grade is %v (%v)", proxy.grade, err)
		}
	})
}
