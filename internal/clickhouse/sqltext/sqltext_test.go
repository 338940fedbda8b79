package sqltext

import "testing"

func FuzzQuotedTextStaysOneItem(f *testing.F) {
	for _, text := range []string{"", "plain", "a`b'c\\", "), (x", `\n`, "größe\n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		Call(text)
		head, items := Call("Pair(" + Name(text) + " x, " + String(text) + " x)")
		if head != "Pair" || len(items) != 2 {
			t.Fatalf("%q, %q", head, items)
		}
		for _, item := range items {
			if word, rest := Word(item, " "); word != text || rest != "x" {
				t.Errorf("%s reads as %q and %q", item, word, rest)
			}
		}
	})
}

func TestAliasedFindsTheExpressionOfAName(t *testing.T) {
	const query = "SELECT toDate(time, 'a AS b') AS day, now() AS `seen at`, count() AS n, status FROM (SELECT now() AS inner) GROUP BY day"
	for name, want := range map[string]string{
		"day": "toDate(time, 'a AS b')", "seen at": "now()", "n": "count()", "inner": "now()", "status": "status", "b": "b",
	} {
		if got := Aliased(query, name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
