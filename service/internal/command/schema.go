package command

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/service/internal/pipeline"
)

func schemaCommand(registry *pipeline.Registry) *cobra.Command {
	var markdown bool
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print the config's JSON Schema, for editors",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if markdown {
				registry.WriteReference(cmd.OutOrStdout())
				return nil
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(registry.Schema())
		},
	}
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print the reference of every option instead")
	return cmd
}
