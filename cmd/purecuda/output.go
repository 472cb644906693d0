package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// addJSONFlag gives cmd the --json flag that printReport obeys.
func addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("json", false, "print the report as JSON")
}

func wantsJSON(cmd *cobra.Command) bool {
	asJSON, _ := cmd.Flags().GetBool("json")
	return asJSON
}

// printReport prints a report on standard output. With --json that is the value
// report, an object whose "format_version" field gives its layout; otherwise it
// is whatever text writes.
func printReport(cmd *cobra.Command, report any, text func(*strings.Builder)) error {
	var out strings.Builder
	if wantsJSON(cmd) {
		if err := writeJSON(&out, report); err != nil {
			return err
		}
	} else {
		text(&out)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), out.String())
	return err
}

// writeJSON also escapes the control characters that encoding/json lets through.
func writeJSON(out *strings.Builder, value any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return nil
}

// writeTable writes rows in aligned columns, each cell through safeLine.
func writeTable(out *strings.Builder, rows [][]string) {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = safeLine(cell)
		}
		_, _ = io.WriteString(table, strings.Join(cells, "\t")+"\n") // a Builder takes every write
	}
	_ = table.Flush()
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

// warn prints a diagnostic on standard error.
func warn(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("purecuda: " + safeText(fmt.Sprintf(format, args...)))
}

// safeLine makes foreign text, such as a path or a device's name, fit to print
// on one line: whatever a terminal would act on appears as a Go escape.
func safeLine(text string) string { return escapeExcept(text, "") }

// safeText makes foreign text of many lines, such as a compiler's log, fit to print.
// Whatever a terminal would act on appears as a Go escape, but for newlines and tabs.
func safeText(text string) string {
	return escapeExcept(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t")
}

func escapeExcept(text, keep string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		text = text[size:]
		if !utf8.ValidString(piece) || !unicode.IsGraphic(r) && !strings.ContainsRune(keep, r) {
			piece = strings.Trim(strconv.QuoteToASCII(piece), `"`)
		}
		safe.WriteString(piece)
	}
	return safe.String()
}
