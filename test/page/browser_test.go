//go:build integration

package page

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// patience is for a loaded machine, and says nothing of how long a thing should take.
const patience = 90 * time.Second

// browser is one tab. Its methods fail the test.
type browser struct {
	t   testing.TB
	ctx context.Context
}

func newBrowser(t testing.TB) *browser {
	binary, err := exec.LookPath(cmp.Or(os.Getenv("SALTWEIR_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v; install Chromium, or name it in SALTWEIR_CHROMIUM", err)
	}
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(binary), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	})
	ctx, stopChromium := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopChromium)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	b := &browser{t: t, ctx: ctx}
	b.resize(1280, 900)
	return b
}

// watchConsole returns a function that fails the test if anything has been logged
// since: an exception, a breach of the content security policy, or a failed request,
// unless its source is excused.
func (b *browser) watchConsole() (check func(excused ...string)) {
	messages := chromedp.Console(b.ctx)
	return func(excused ...string) {
		b.t.Helper()
		const end = "the test has seen enough"
		evaluate[chromedp.Void](b, `console.log(%s)`, end)
		for message, err := range messages {
			switch {
			case err != nil:
				b.t.Fatal(err)
			case message.Text == end:
				return
			case !slices.Contains(excused, message.Source):
				b.t.Errorf("the console has: %s (%s)", message, message.URL)
			}
		}
	}
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// evaluate runs a script, with args in it as JSON.
func evaluate[T any](b *browser, script string, args ...any) T {
	b.t.Helper()
	encoded := make([]any, len(args))
	for i, arg := range args {
		text, err := json.Marshal(arg)
		if err != nil {
			b.t.Fatal(err)
		}
		encoded[i] = text
	}
	return run(b, chromedp.Evaluate[T](fmt.Sprintf(script, encoded...), chromedp.EvalAwaitPromise))
}

func (b *browser) press(keys string) {
	b.t.Helper()
	run(b, chromedp.KeyEvent(keys))
}

// pressShortcut is press for a key that the page may swallow. chromedp would
// send its character apart, and so type it all the same.
func (b *browser) pressShortcut(key string) {
	b.t.Helper()
	event := input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key}
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, event); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) resize(width, height int64) {
	b.t.Helper()
	run(b, chromedp.EmulateViewport(width, height))
}

// visible returns the text of what matches a selector and can be seen.
func (b *browser) visible(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => e.innerText ?? e.textContent)`, selector)
}

// see waits until one visible element that matches a selector holds all of texts.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%q in %s", texts, selector), func() bool {
		return slices.ContainsFunc(b.visible(selector), func(shown string) bool {
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) })
		})
	})
}

func (b *browser) await(what string, holds func() bool) {
	b.t.Helper()
	poll := time.NewTicker(25 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(patience); !holds(); {
		if now := <-poll.C; now.After(deadline) {
			b.t.Fatalf("waited %s in vain for %s; the page reads:\n%s", patience, what, b.visible("body"))
		}
	}
}

// open shows the view at an address, as a link on the page would.
func (b *browser) open(address string) {
	b.t.Helper()
	evaluate[chromedp.Void](b, `new Promise((done) => {
		if (location.hash === %[1]s) return done();
		addEventListener('hashchange', () => done(), { once: true });
		location.hash = %[1]s;
	})`, address)
}

func (b *browser) seeAddress(want string) {
	b.t.Helper()
	b.await("the address "+want, func() bool { return evaluate[string](b, `location.hash`) == want })
}

func (b *browser) lacks(selector, text string) {
	b.t.Helper()
	if shown := strings.Join(b.visible(selector), "\n"); shown == "" || strings.Contains(shown, text) {
		b.t.Errorf("%s should be there without %q, and reads:\n%s", selector, text, shown)
	}
}

// hurry has the page ask again at once, as it does when its tab is shown.
func (b *browser) hurry() {
	b.t.Helper()
	evaluate[chromedp.Void](b, `void document.dispatchEvent(new Event('visibilitychange'))`)
}

// tabTo presses Tab until the focus is on a link with that text, or on a field with that label.
func (b *browser) tabTo(name string) {
	b.t.Helper()
	for range 150 {
		b.press(kb.Tab)
		if evaluate[bool](b, `(({ ariaLabel, innerText }) => (ariaLabel ?? innerText) === %s)(document.activeElement)`, name) {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %q; the page reads:\n%s", name, b.visible("body"))
}

// follow opens a link by the keyboard alone.
func (b *browser) follow(name string) {
	b.t.Helper()
	b.tabTo(name)
	b.press(kb.Enter)
}

// newTab opens a link in another tab, which the caller closes.
func (b *browser) newTab(url string) (tab *browser, closeTab func()) {
	b.t.Helper()
	ctx, closeTab := chromedp.NewContext(b.ctx)
	if err := chromedp.Do(ctx); err != nil {
		b.t.Fatal(err)
	}
	tab = &browser{t: b.t, ctx: ctx}
	run(tab, chromedp.Navigate(url))
	return tab, closeTab
}
