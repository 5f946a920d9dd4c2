package terminal

import (
	"strings"

	"github.com/mattn/go-runewidth"
)

const (
	gap = 2
	// minLastColumn keeps the last column readable in a narrow window.
	minLastColumn = 24
)

// Cell is one line of text in a table.
type Cell struct {
	Text  string
	Style Style
	// Width, if set, pads the cell to line up with rows that are written later.
	Width int
	// Limit, if set, cuts the text on a terminal.
	Limit int
}

// Row is a line of a table.
type Row []Cell

// Header is a row of column names.
func Header(names ...string) (row Row) {
	for _, name := range names {
		row = append(row, Cell{Text: name, Style: Dim})
	}
	return row
}

// Table lines rows up. On a terminal, it cuts the last column to the window.
func (o *Output) Table(rows ...Row) {
	shown := func(cell Cell) string {
		if o.IsTerminal() && cell.Limit > 0 {
			return fit(Line(cell.Text), cell.Limit)
		}
		return Line(cell.Text)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], cell.Width, runewidth.StringWidth(shown(cell)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		used := 0
		for i, cell := range row {
			text := shown(cell)
			if o.IsTerminal() && i == len(row)-1 {
				text = fit(text, max(o.columns-used, minLastColumn))
			}
			padding := max(0, widths[i]+gap-runewidth.StringWidth(text))
			line.WriteString(o.paint(cell.Style, text) + strings.Repeat(" ", padding))
			used += widths[i] + gap
		}
		o.write(strings.TrimRight(line.String(), " ") + "\n")
	}
}

// fit cuts text to a number of columns, and marks the cut.
func fit(text string, columns int) string { return runewidth.Truncate(text, columns, "…") }
