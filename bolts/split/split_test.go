package split_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/bolts/split"
	"github.com/downspout-go/downspout/topologytest"
)

func TestText(t *testing.T) {
	lines := []string{`{"id":1,"tags":"a, b,,"}`, `{"id":2}`, `{"id":3,"tags":"c"}`}
	bolttest.JSON(&split.Bolt{Field: "tags", Separator: ",", Name: "tag"}, "id tag", lines...).Gives(t,
		[]string{`{"id":"1","tag":"a"}`, `{"id":"1","tag":"b"}`, `{"id":"2","tag":null}`, `{"id":"3","tag":"c"}`})
	bolttest.JSON(&split.Bolt{Field: "tags", Separator: ",", Empty: "drop"}, "id", lines...).Gives(t,
		[]string{`{"id":"1"}`, `{"id":"1"}`, `{"id":"3"}`})
}

func TestJSONArray(t *testing.T) {
	bolttest.JSON(&split.Bolt{Field: "v", Empty: "drop"}, "v", `{"v":["a",2,null,{"b":1}]}`, `{"v":[]}`, `{"v":"one"}`).Gives(t,
		[]string{`{"v":"a"}`, `{"v":"2"}`, `{"v":null}`, `{"v":"{\"b\":1}"}`, `{"v":"one"}`})
}

func TestList(t *testing.T) {
	bolttest.New(topologytest.Messages("[502, 200]"), "[$upstream_status]", &split.Bolt{Field: "upstream_status"}).Gives(t,
		[]string{`{"upstream_status":502}`, `{"upstream_status":200}`})
}

func TestOneRowMakesManyFrames(t *testing.T) {
	var items, want []string
	for i := range 5000 {
		items, want = append(items, fmt.Sprint(i)), append(want, fmt.Sprintf(`{"id":"1","v":"%d"}`, i))
	}
	bolttest.JSON(&split.Bolt{Field: "v", Separator: " "}, "id v", `{"id":1,"v":"`+strings.Join(items, " ")+`"}`, `{"id":2,"v":"x"}`).
		Gives(t, append(want, `{"id":"2","v":"x"}`))
}

func TestMistakes(t *testing.T) {
	bolttest.Combined(&split.Bolt{Field: "status"}).IsRefused(t, "has no items")
	bolttest.Combined(&split.Bolt{Field: "status", Separator: ","}).IsRefused(t, "separator: is for text")
	bolttest.Combined(&split.Bolt{Field: "pth"}).IsRefused(t, `did you mean "path"?`)
}
