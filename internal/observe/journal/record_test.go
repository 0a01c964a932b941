package journal

import (
	"reflect"
	"testing"
)

func TestRecordsShareOnlyWhatIsEqual(t *testing.T) {
	entries := []Entry{
		{Seq: 1, Time: epoch(), Type: MinionNew, Message: "web is present", Pool: "p", Master: "a", ID: "web", Address: "192.0.2.1"},
		{Seq: 2, Type: MinionNew, Message: "db is present", Pool: "q", Master: "b", ID: "db", Address: "192.0.2.2"},
		{Type: MinionLost, ID: "db"},
		{Type: DNSChanged, Addresses: []string{"192.0.2.3"}},
		{Type: DNSChanged, Addresses: []string{"192.0.2.4"}},
	}
	var p packer
	var records []*record
	for _, e := range entries {
		records = append(records, p.pack(e))
	}
	for i, r := range records {
		if got := r.entry(); !reflect.DeepEqual(got, entries[i]) {
			t.Errorf("got %+v, want %+v", got, entries[i])
		}
	}
	if records[0].rest != records[1].rest {
		t.Error("two new minions share nothing")
	}
}
