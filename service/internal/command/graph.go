package command

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/admin"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/topology"
)

func graphCommand(registry *pipeline.Registry) *cobra.Command {
	var source pipeline.Source
	var format string
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Print the topology as Mermaid or DOT",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			draw := map[string]func(io.Writer, []admin.Component){"mermaid": drawMermaid, "dot": drawDOT}[strings.ToLower(format)]
			if draw == nil {
				return fmt.Errorf("--format is mermaid or dot, not %q", format)
			}
			p, err := registry.Load(source)
			if err != nil {
				return err
			}
			e, err := engine.New(p.Topology, p.Options)
			if err == nil {
				_, err = e.Check(cmd.Context(), true)
			}
			if err != nil {
				return p.Locate(err)
			}
			draw(cmd.OutOrStdout(), admin.Settled(p.Components, e.Plan()))
			return nil
		},
	}
	addConfigFlags(cmd, &source)
	cmd.Flags().StringVar(&format, "format", "mermaid", "mermaid or dot")
	return cmd
}

func edgeLabel(input admin.Input) string {
	var words []string
	if input.Stream != topology.Default {
		words = append(words, input.Stream)
	}
	if input.Grouping != string(topology.KindLocalOrShuffle) {
		words = append(words, strings.TrimSuffix(input.Grouping+": "+strings.Join(input.Fields, ", "), ": "))
	}
	return strings.Join(words, ", ")
}

func drawMermaid(w io.Writer, components []admin.Component) {
	escape := strings.NewReplacer("#", "#35;", `"`, "#quot;", "<", "#lt;", ">", "#gt;", "&", "#amp;", "`", "#96;", "\n", " ").Replace
	shapes := map[string]string{"spout": `(["%s"])`, "bolt": `["%s"]`, "sink": `[("%s")]`}
	ids := map[string]int{} // A name such as "end" is a keyword.
	fmt.Fprintln(w, "flowchart LR")
	for i, c := range components {
		ids[c.Name] = i
		fmt.Fprintf(w, "  n%d"+shapes[c.Role]+"\n", i, escape(c.Name)+"<br>"+escape(c.Type))
	}
	for i, c := range components {
		for _, input := range c.Inputs {
			arrow := "-->"
			if label := edgeLabel(input); label != "" {
				arrow += `|"` + escape(label) + `"|`
			}
			fmt.Fprintf(w, "  n%d %s n%d\n", ids[input.From], arrow, i)
		}
	}
}

func drawDOT(w io.Writer, components []admin.Component) {
	shapes := map[string]string{"spout": "ellipse", "bolt": "box", "sink": "cylinder"}
	fmt.Fprintln(w, "digraph {\n  rankdir=LR")
	for _, c := range components {
		fmt.Fprintf(w, "  %q [shape=%s, label=%q]\n", c.Name, shapes[c.Role], c.Name+"\n"+c.Type)
		for _, input := range c.Inputs {
			fmt.Fprintf(w, "  %q -> %q [label=%q]\n", input.From, c.Name, edgeLabel(input))
		}
	}
	fmt.Fprintln(w, "}")
}
