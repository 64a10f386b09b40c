package lab

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/zones"
)

// A chart has one line for each scheme, and axes that start at zero.
type chart struct {
	title, x, y string
	lines       []line
	from, to    float64 // a stretch of the x axis to shade
}

type line struct {
	mode   zones.Mode
	points [][2]float64
}

// strokes differ in their dashes too, as lines often coincide. The colours are Okabe and Ito's, which
// colour-blind readers can tell apart.
var strokes = map[zones.Mode]string{
	zones.Bucket:   `stroke="#e69f00" stroke-width="3"`,
	zones.Timewarp: `stroke="#0072b2" stroke-width="2"`,
	zones.Trailing: `stroke="#009e73" stroke-width="4" stroke-dasharray="3 6"`,
	zones.Lockstep: `stroke="#cc79a7" stroke-width="2.5" stroke-dasharray="9 4"`,
}

// axis returns a round step, and the multiple of it that covers a value.
func axis(largest float64) (step, end float64) {
	largest = max(largest, 1)
	unit := math.Pow10(int(math.Floor(math.Log10(largest / 6))))
	for _, k := range []float64{10, 5, 2, 1} {
		if largest/(k*unit) <= 6 {
			step = k * unit
		}
	}
	return step, math.Ceil(largest/step) * step
}

// plot returns the chart without its empty lines, which the caption names, or nothing if all are empty.
func (c *chart) plot(name, caption string) []Plot {
	c.lines = slices.DeleteFunc(c.lines, func(l line) bool {
		if len(l.points) == 0 {
			caption += fmt.Sprintf(" Nothing was measured in %s.", l.mode)
		}
		return len(l.points) == 0
	})
	if len(c.lines) == 0 {
		return nil
	}
	return []Plot{{name, caption, c.svg()}}
}

func (c *chart) svg() string {
	const width, height, left, right, top, bottom = 520.0, 340.0, 66.0, 500.0, 66.0, 292.0
	var most [2]float64
	for _, l := range c.lines {
		for _, p := range l.points {
			most = [2]float64{max(most[0], p[0]), max(most[1], p[1])}
		}
	}
	xStep, xEnd := axis(most[0])
	yStep, yEnd := axis(most[1])
	x := func(v float64) float64 { return left + v/xEnd*(right-left) }
	y := func(v float64) float64 { return bottom - v/yEnd*(bottom-top) }

	var b strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	text := func(x, y float64, attributes, s string) {
		add(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, html.EscapeString(s))
	}
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %g" role="img" font-family="system-ui, sans-serif" font-size="15" fill="#333">`, width, height)
	add(`<title>%s</title><rect width="100%%" height="100%%" fill="#fff"/>`, html.EscapeString(c.title))
	text(12, 22, `font-size="17" font-weight="600"`, c.title)
	if c.to > c.from {
		add(`<path d="M%.1f %gV%gH%.1fV%gz" fill="#f0f0f0"/>`, x(c.from), top, bottom, x(c.to), top)
	}
	for v := 0.0; v < xEnd+xStep/2; v += xStep {
		add(`<path d="M%.1f %gV%g" stroke="#ddd"/>`, x(v), top, bottom)
		text(x(v), bottom+19, `text-anchor="middle"`, fmt.Sprintf("%.6g", v))
	}
	for v := 0.0; v < yEnd+yStep/2; v += yStep {
		add(`<path d="M%g %.1fH%g" stroke="#ddd"/>`, left, y(v), right)
		text(left-7, y(v)+4, `text-anchor="end"`, fmt.Sprintf("%.6g", v))
	}
	text((left+right)/2, height-10, `text-anchor="middle"`, c.x)
	text(-(top+bottom)/2, 17, `text-anchor="middle" transform="rotate(-90)"`, c.y)
	for i, l := range c.lines {
		key := 24 + 122*float64(i)
		add(`<path d="M%g 46h30" %s/>`, key, strokes[l.mode])
		text(key+36, 51, "", string(l.mode))
		b.WriteString(`<polyline points="`)
		for _, p := range l.points {
			fmt.Fprintf(&b, "%.1f,%.1f ", x(p[0]), y(p[1]))
		}
		add(`" fill="none" stroke-linejoin="round" %s/>`, strokes[l.mode])
	}
	add(`</svg>`)
	return b.String()
}
