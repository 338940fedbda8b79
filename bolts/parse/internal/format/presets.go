package format

const (
	commonLine   = `$remote_addr $remote_ident $remote_user [$time_local] "$request" $status $body_bytes_sent`
	combinedLine = commonLine + ` "$http_referer" "$http_user_agent"`
)

var presets = map[string]func(Options) []*Layout{
	"common":   lines(commonLine),
	"combined": lines(combinedLine),
	"json":     func(Options) []*Layout { return []*Layout{newJSON("json").open()} },
}

func lines(text string) func(Options) []*Layout {
	return func(Options) []*Layout {
		l, _, _ := nginxTemplate("", text, false)
		l.hide("remote_ident")
		return []*Layout{l.addCommon()}
	}
}
