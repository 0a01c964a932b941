package view

import "testing"

func TestLinks(t *testing.T) {
	for _, c := range []struct {
		view       Address
		base, want string
	}{
		{Overview(""), "http://weir:4580", "http://weir:4580/#/"},
		{Overview("no_standby"), "https://example.org/weir/#old", "https://example.org/weir/#/?finding=no_standby"},
		{Masters("eu", "[2001:db8::1]:4506"), "http://weir/", "http://weir/#/masters?master=%5B2001%3Adb8%3A%3A1%5D%3A4506&pool=eu"},
		{Minion("<@here> a&pool=b#\x1b", ""), "http://weir", "http://weir/#/minion?id=%3C%40here%3E+a%26pool%3Db%23%1B"},
		{Jobs(""), "http://weir", "http://weir/#/jobs"},
		{Jobs(""), "", ""},
	} {
		if got := c.view.On(c.base); got != c.want {
			t.Errorf("%s on %q: got %q, want %q", c.view, c.base, got, c.want)
		}
	}
}
