package lab

import (
	"context"
	_ "embed"
	"html/template"
	"io"
)

//go:embed page.html
var pageText string

// WriteHTML writes one page, which needs no other file, with the advice, the table and the Plots.
func (r *Result) WriteHTML(ctx context.Context, w io.Writer) error {
	plots, err := r.Plots(ctx)
	if err != nil {
		return err
	}
	// A chart escapes every text that it draws.
	page, err := template.New("").Funcs(template.FuncMap{"svg": func(p Plot) template.HTML { return template.HTML(p.SVG) }}).Parse(pageText)
	if err != nil {
		return err
	}
	rows := r.rows()
	return page.Execute(w, map[string]any{"Game": r.plan.Game.Name, "Setting": r.setting(), "Advice": r.Advice,
		"Faults": r.Err(), "Head": rows[0], "Rows": rows[1:], "Plots": plots})
}
