package syslog

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
)

// messagesOf returns a stream's messages. One that is not whole is given by its first bytes and a question mark.
func messagesOf(stream io.Reader) (messages []string) {
	readMessages(stream, func(message []byte, whole bool) {
		if whole {
			messages = append(messages, string(message))
		} else {
			messages = append(messages, fmt.Sprintf("%.5s?", message))
		}
	})
	return messages
}

func counted(message string) string { return fmt.Sprint(len(message), " ", message) }

func TestBothFramings(t *testing.T) {
	largest := "<1>" + strings.Repeat("x", maxMessage-3)
	for stream, want := range map[string][]string{
		"<1>a\n<1>b\r\n\n<1>c":                              {"<1>a", "<1>b", "<1>c"},
		counted("<1>a\nb") + counted("<1>c\n") + "\n<1>d\n": {"<1>a\nb", "<1>c", "<1>d"},
		"200 GET /\n192.0.2.1 - -\n":                        {"200 GET /", "192.0.2.1 - -"},
		"40 <1>cut":                                         {"<1>cu?"},
		largest + "\n" + counted(largest):                   {largest, largest},
		largest + "y\n<1>a\n":                               {"<1>xx?", "<1>a"},
		largest + largest + "5 <1>b\n<1>a\n":                {"<1>xx?", "<1>a"},
		counted(largest+"\n"+largest) + "4 <1>a":            {"<1>xx?", "<1>a"},
	} {
		if got := messagesOf(strings.NewReader(stream)); !slices.Equal(got, want) {
			t.Errorf("%.40q gave %.40q", stream, got)
		}
	}
	broken := io.MultiReader(strings.NewReader("<1>a\n<1>half"), iotest.ErrReader(syscall.ECONNRESET))
	if got := messagesOf(broken); !slices.Equal(got, []string{"<1>a", "<1>ha?"}) {
		t.Errorf("a broken connection gave %q", got)
	}
}

// How a stream is cut into packets changes nothing.
func FuzzFraming(f *testing.F) {
	f.Add([]byte("<1>a\n4 <1>b12 <1>c\n\n7\n"))
	f.Add([]byte("999999999 <1>a"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		atOnce, bytewise := messagesOf(bytes.NewReader(stream)), messagesOf(iotest.OneByteReader(bytes.NewReader(stream)))
		if !slices.Equal(atOnce, bytewise) {
			t.Errorf("%q gave %q at once, and %q byte by byte", stream, atOnce, bytewise)
		}
	})
}
