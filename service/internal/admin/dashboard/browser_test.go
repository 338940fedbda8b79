package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/downspout-go/downspout/internal/dev/servertest"
)

// A browser is one tab of Chromium, which can resolve no name.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.DisableGPU, chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// eval returns the text of an expression, or of what it promises.
func (b browser) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)",
		chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return text
}

// open goes to a dashboard, and fails the test at its end if any of the page's scripts has.
func (b browser) open(addr string) {
	b.t.Helper()
	servertest.Eventually(b.t, func() error { return chromedp.Do(b.ctx, chromedp.Navigate("http://"+addr)) })
	b.eval(`window.faults = [], ["error", "unhandledrejection", "securitypolicyviolation"].map(
		kind => addEventListener(kind, e => faults.push(e.message ?? e.reason ?? e.blockedURI)))`)
	b.t.Cleanup(func() { b.expect("faults", "") })
}

// awaitTrue waits until an expression holds.
func (b browser) awaitTrue(expression string) {
	b.t.Helper()
	servertest.Eventually(b.t, func() error {
		if b.eval(expression) != "true" {
			return fmt.Errorf("%s does not hold on a page that shows\n%s", expression, b.eval("document.body.innerText"))
		}
		return nil
	})
}

// await waits until an element is shown with a text.
func (b browser) await(selector, want string) {
	b.t.Helper()
	servertest.Eventually(b.t, func() error {
		got := b.eval(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent)", selector))
		if !strings.Contains(got, want) {
			return fmt.Errorf("%s shows %q, without %q", selector, got, want)
		}
		return nil
	})
}

func (b browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s\nis %q, want %q", expression, got, want)
	}
}
