//go:build integration

package page

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const (
	phone = 390
	desk  = 1280
)

// blemishes lists the text that is cut off at a side, or that is faint on its
// background by the measure of WCAG AA, and the cells of a table that are hidden.
const blemishes = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
	const known = new Map();
	const luminance = (...layers) => {
		const key = layers.join();
		if (!known.has(key)) {
			for (const colour of layers) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
			const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => ((v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
			known.set(key, 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05);
		}
		return known.get(key);
	};
	const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
	const found = document.documentElement.scrollWidth > innerWidth ? ['the page scrolls sideways'] : [];
	for (const e of document.querySelectorAll('header *, main *')) {
		if (e.matches('tbody td') && e.textContent && !e.checkVisibility()) found.push('hidden: ' + e.textContent);
		if (!e.checkVisibility() || ![...e.childNodes].some((n) => n instanceof Text && n.data.trim()) || e.closest('svg, option')) continue;
		const [box, room] = [e, e.closest('.card') ?? document.body].map((one) => one.getBoundingClientRect());
		if (box.right > room.right + 1 || box.left < room.left - 1) found.push('cut off: ' + e.textContent);
		const [ink, paper] = [luminance(getComputedStyle(e).color), luminance(...behind(e))];
		if (Math.max(ink / paper, paper / ink) < 4.5) found.push('faint: ' + e.textContent);
	}
	if (/undefined|NaN|\[object|\bnull\b|Invalid Date/.test(document.body.innerText)) found.push('a value of JavaScript shows');
	return found;
})()`

func TestBlemishesAreSeen(t *testing.T) {
	t.Parallel()
	b, _ := troubledWorld(t).visit(t, "#/minions?q=web1")
	b.see("#view", "1–1 of 1")
	got := evaluate[[]string](b, `{
		const [id, , address, master] = document.querySelectorAll('tbody td');
		[id.firstChild.style.color, address.style.display, master.style.translate] = ['#888', 'none', '100vw'];
	}`+blemishes)
	if want := []string{"faint: web1", "hidden: 10.0.0.1", "cut off: " + first}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func (b *browser) look(width int64, scheme string) {
	b.t.Helper()
	b.resize(width, 844)
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}); err != nil {
		b.t.Fatal(err)
	}
}

// checkLooks sees that the page can be read on a phone and at a desk, in light
// and dark. With -artifacts it keeps a picture of each.
func (b *browser) checkLooks(name string) {
	b.t.Helper()
	backgrounds := map[string]string{}
	for _, width := range []int64{phone, desk} {
		for _, scheme := range []string{"dark", "light"} {
			b.look(width, scheme)
			look := fmt.Sprintf("%s-%d-%s", name, width, scheme)
			if found := evaluate[[]string](b, blemishes); len(found) > 0 {
				b.t.Errorf("%s: %q", look, found)
			}
			backgrounds[scheme] = evaluate[string](b, `getComputedStyle(document.body).backgroundColor`)
			if flag.Lookup("test.artifacts").Value.String() == "true" {
				b.photograph(filepath.Join(b.t.ArtifactDir(), look+".png"))
			}
		}
	}
	if backgrounds["light"] == backgrounds["dark"] {
		b.t.Errorf("the page is %s in the light and in the dark", backgrounds["dark"])
	}
}

func (b *browser) photograph(file string) {
	b.t.Helper()
	evaluate[chromedp.Void](b, `scrollTo(0, 0)`)
	if err := os.WriteFile(file, run(b, chromedp.FullScreenshot(100)), 0o644); err != nil {
		b.t.Fatal(err)
	}
}
