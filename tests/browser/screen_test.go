//go:build browser

package browser

import (
	"os"
	"path/filepath"
	"testing"
)

// phone is open on a touch screen of 375 by 667, with no mouse. The call "tap" is its click.
func (b *browser) phone(t testing.TB, url string) *tab {
	t.Helper()
	return b.openOn(t, "phone", url, true)
}

// screenshot saves what is on the screen, if TICKMESH_SCREENSHOTS names a folder.
func screenshot(t *tab, name string) { t.capture(name, false) }

// wholeScreenshot is screenshot for the page's whole length.
func wholeScreenshot(t *tab, name string) { t.capture(name, true) }

func (t *tab) capture(name string, whole bool) {
	t.Helper()
	if dir := os.Getenv("TICKMESH_SCREENSHOTS"); dir != "" {
		t.do("screenshot", filepath.Join(dir, name+".png"), whole)
	}
}

// fits fails the test if the page is wider than the screen.
func (t *tab) fits() {
	t.Helper()
	if over := eval[int](t, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); over > 0 {
		t.Errorf("the page is %d pixels wider than the screen", over)
	}
	// Without a viewport tag, a phone lays the page out for a desktop and shrinks it.
	if scale := eval[float64](t, "visualViewport.scale"); scale != 1 {
		t.Errorf("the page is shown at %.2f of its size", scale)
	}
}

// onScreen waits until the whole of an element can be seen without scrolling.
func (t *tab) onScreen(selector string) {
	t.Helper()
	t.until(`((e, box = e?.getBoundingClientRect()) => e?.checkVisibility() &&
		box.top > -1 && box.left > -1 && box.bottom < innerHeight + 1 && box.right < innerWidth + 1)(document.querySelector(%s))`, selector)
}

// A finger is a point of the screen.
type finger struct {
	ID int     `json:"id"`
	X  float64 `json:"x"`
	Y  float64 `json:"y"`
}

// at returns a point of an element, given as shares of its width and height.
func (t *tab) at(selector string, x, y float64) finger {
	t.Helper()
	box := eval[struct{ X, Y, Width, Height float64 }](t, "document.querySelector(%s).getBoundingClientRect().toJSON()", selector)
	return finger{X: box.X + x*box.Width, Y: box.Y + y*box.Height}
}

// touch puts fingers on a phone's screen, or moves those that are on it. Without any, it lifts them all.
func (t *tab) touch(fingers ...finger) {
	t.Helper()
	kind := "touchMove"
	if len(fingers) == 0 {
		kind = "touchEnd"
	} else if len(fingers) > t.fingers {
		kind = "touchStart"
	}
	t.fingers = len(fingers)
	for i := range fingers {
		fingers[i].ID = i
	}
	t.do("devtools", "Input.dispatchTouchEvent", map[string]any{"type": kind, "touchPoints": append([]finger{}, fingers...)})
}
