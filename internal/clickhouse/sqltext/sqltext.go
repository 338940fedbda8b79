// Package sqltext writes names and text into ClickHouse SQL, and takes apart the SQL that the server prints.
package sqltext

import "strings"

var (
	escaper   = strings.NewReplacer(`\`, `\\`, "`", "\\`", `'`, `\'`)
	unescaper = strings.NewReplacer(`\\`, `\`, "\\`", "`", `\'`, `'`, `\n`, "\n", `\t`, "\t", `\r`, "\r", `\b`, "\b", `\f`, "\f", `\0`, "\x00")
)

// Name quotes an identifier.
func Name(name string) string { return "`" + escaper.Replace(name) + "`" }

// String quotes a string literal.
func String(text string) string { return "'" + escaper.Replace(text) + "'" }

// List joins the quoted forms of items with commas.
func List(items []string, quote func(string) string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return strings.Join(quoted, ", ")
}

// Word returns the quoted text that sql starts with, unquoted, or else what comes before the first stop.
// The rest follows that stop.
func Word(sql, stop string) (word, rest string) {
	if end := quoted(sql); end > 0 {
		return unescaper.Replace(sql[1 : end-1]), strings.TrimPrefix(sql[end:], stop)
	}
	word, rest, _ = strings.Cut(sql, stop)
	return word, rest
}

// Call returns what comes before the first parentheses of sql, and the comma-separated items inside them.
func Call(sql string) (head string, items []string) {
	depth, start := 0, 0
	for i := 0; i < len(sql); i += max(1, quoted(sql[i:])) {
		switch sql[i] {
		case '(', '[':
			if depth++; depth == 1 {
				head, start = sql[:i], i+1
			}
		case ',':
			if depth == 1 {
				items, start = append(items, strings.TrimSpace(sql[start:i])), i+1
			}
		case ')', ']':
			if depth--; depth == 0 {
				return head, append(items, strings.TrimSpace(sql[start:i]))
			}
		}
	}
	return sql, nil
}

// Aliased returns the expression that a query, as the server writes it, gives a name to. If there is none, the name
// is that of a column, and is returned as it is.
func Aliased(query, name string) string {
	starts := []int{0} // of the item that is being read, at each depth
	for i := 0; i < len(query); i += max(1, quoted(query[i:])) {
		depth, rest := len(starts)-1, query[i:]
		switch {
		case rest[0] == '(' || rest[0] == '[':
			starts = append(starts, i+1)
		case (rest[0] == ')' || rest[0] == ']') && depth > 0:
			starts = starts[:depth]
		case rest[0] == ',', strings.HasPrefix(rest, "SELECT "):
			starts[depth] = i + max(strings.IndexByte(rest, ' '), 0)
		case strings.HasPrefix(rest, " AS "):
			if alias, _ := Word(rest[len(" AS "):], " "); strings.TrimRight(alias, ",)") == name {
				return strings.TrimSpace(query[min(starts[depth], i):i])
			}
		}
	}
	return name
}

// quoted returns the length of the quoted text that sql starts with, or 0.
func quoted(sql string) int {
	if sql == "" || sql[0] != '\'' && sql[0] != '`' {
		return 0
	}
	for i := 1; i < len(sql); i++ {
		switch sql[i] {
		case '\\':
			i++
		case sql[0]:
			return i + 1
		}
	}
	return 0
}
