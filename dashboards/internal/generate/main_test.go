package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestCommittedDashboardsAreNotStale(t *testing.T) {
	folder := t.TempDir()
	if err := write(folder); err != nil {
		t.Fatal(err)
	}
	fresh, committed := read(t, folder), read(t, "../../grafana")
	if got, want := slices.Sorted(maps.Keys(committed)), slices.Sorted(maps.Keys(fresh)); !slices.Equal(got, want) {
		t.Errorf("dashboards/grafana holds %v, and the generator writes %v", got, want)
	}
	for name := range fresh {
		if committed[name] != fresh[name] {
			t.Errorf("dashboards/grafana/%s is stale; run `make dashboards`", name)
		}
	}
}

func read(t *testing.T, folder string) map[string]string {
	entries, err := os.ReadDir(folder)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		if err != nil {
			t.Fatal(err)
		}
		files[entry.Name()] = string(text)
	}
	return files
}
