package page

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// patience is for a loaded machine, and says nothing of how long a thing should take.
const patience = 90 * time.Second

// browser is one tab. Its methods fail the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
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
	poll := time.NewTicker(50 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(patience); !holds(); {
		if now := <-poll.C; now.After(deadline) {
			b.t.Fatalf("waited %s in vain for %s; the page reads:\n%s", patience, what, b.visible("body"))
		}
	}
}

// checkLooks sees that the page fits a desk's screen and a phone's, and that it
// follows the system's colours. With -artifacts it keeps a picture of each.
func (b *browser) checkLooks(name string) {
	b.t.Helper()
	backgrounds := map[string]string{}
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 360}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		b.resize(look.width, 900)
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		}); err != nil {
			b.t.Fatal(err)
		}
		b.await("the page to fit a "+look.name+" screen", func() bool {
			return evaluate[bool](b, `document.documentElement.scrollWidth <= innerWidth`)
		})
		backgrounds[look.scheme] = evaluate[string](b, `getComputedStyle(document.body).backgroundColor`)
		if flag.Lookup("test.artifacts").Value.String() == "true" {
			evaluate[chromedp.Void](b, `scrollTo(0, 0)`)
			file := filepath.Join(b.t.ArtifactDir(), name+"-"+look.name+".png")
			if err := os.WriteFile(file, run(b, chromedp.FullScreenshot(100)), 0o644); err != nil {
				b.t.Fatal(err)
			}
		}
	}
	if backgrounds["light"] == backgrounds["dark"] {
		b.t.Errorf("the page is %s in the light and in the dark", backgrounds["dark"])
	}
}
