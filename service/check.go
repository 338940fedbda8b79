package service

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
)

// checkTimeout ends a check of servers that neither answer nor refuse.
const checkTimeout = 30 * time.Second

func (s *Service) checkCommand() *cobra.Command {
	var source configSource
	var offline bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check a config, its servers and its tables, and change nothing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), checkTimeout)
			defer cancel()
			findings, err := s.check(ctx, source, offline)
			for _, finding := range findings {
				for _, line := range finding.Lines {
					fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", finding.Component, line)
				}
				if finding.Err != nil {
					fmt.Fprintln(cmd.ErrOrStderr(), "downspout:", finding.Err)
					err = errReported
				}
			}
			if err == nil && offline {
				fmt.Fprintf(cmd.OutOrStdout(), "%s is valid; its servers and tables were not checked.\n", source.file)
			} else if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s is ready to run.\n", source.file)
			}
			return err
		},
	}
	source.addTo(cmd)
	cmd.Flags().BoolVar(&offline, "offline", false, "check the file only, and connect to nothing")
	return cmd
}

// check checks a config on a topology of its own. Errors have their place in the config.
func (s *Service) check(ctx context.Context, source configSource, offline bool) ([]engine.Finding, error) {
	p, err := s.load(source)
	if err != nil {
		return nil, err
	}
	p.options.Log = slog.New(slog.DiscardHandler) // What matters is in the findings.
	if p.isShared() {
		if err := s.checkAsWorker(ctx, p, offline); err != nil {
			return nil, err
		}
	}
	e, err := engine.New(p.topology, p.options)
	if err != nil {
		return nil, p.locate(err)
	}
	if err := p.checkRead(); err != nil {
		return nil, err
	}
	findings, err := e.Check(ctx, offline)
	for i, finding := range findings {
		if finding.Err != nil {
			findings[i].Err = p.locate(&topology.Error{Component: finding.Component, Err: finding.Err})
		}
	}
	return findings, p.locate(err)
}

// checkAsWorker makes p the first of its workers, which runs a task of every spout.
func (s *Service) checkAsWorker(ctx context.Context, p *pipeline, offline bool) error {
	if _, err := p.group(); err != nil {
		return err
	}
	if k, _ := p.kafka(); k != nil && !offline {
		if err := k.Check(ctx, p.Name); err != nil {
			return p.locateInKafka(err)
		}
	}
	exchanges, err := s.crosses(ctx, p)
	if err == nil && !offline {
		exchanges, err = s.needsExchange(ctx, p)
	}
	if err != nil {
		return err
	}
	return p.asWorker(0, filepath.Join(p.Local, "0"), exchanges)
}
