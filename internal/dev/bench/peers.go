package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

// A Peer does a case's job in Downspout's place, from Kafka. Run fails unless the result is right.
type Peer struct {
	Name string
	Run  func(ctx context.Context, b *bench, job Job, feed *feed) (Sample, error)
}

// peerCases run only when they are asked for, since the first build of a peer takes up to ten minutes.
var peerCases = []Case{
	Case{Source: kafka(4), Shape: workload.Text}.beside("spate-text", spate("text")),
	Case{Source: kafka(4), Shape: workload.JSON}.beside("spate-json", spate("json")),
	windowCase("uri").beside("flink-window", flink(windowSums)),
	joinCase("all").beside("flink-join", flink(joinSums)),
}

func (c Case) beside(name string, peer *Peer) Case {
	c.Name, c.Peer, c.Optional = name, peer, true
	return c
}

// spate runs the program in ./spate, whose whole life counts. It needs Rust 1.96.
func spate(shape string) *Peer {
	return &Peer{"Spate", func(ctx context.Context, b *bench, job Job, feed *feed) (Sample, error) {
		built, err := buildPeer(ctx, "spate", "RUSTFLAGS='-C target-cpu=native' cargo build --release --target-dir target")
		if err != nil {
			return Sample{}, err
		}
		return b.measure(ctx, Case{HTTP: true}, job, func(db *rig.Warehouse, dir string, sample *Sample) error {
			topic := feed.Source.(*rig.Topic)
			service := &rig.Service{Binary: filepath.Join(built, "target", "release", "spate-peer"), Dir: dir, Env: []string{
				"BROKER=" + topic.Broker, "TOPIC=" + topic.Name, "GROUP=peer-" + rand.Text(), "CLICKHOUSE=http://" + db.HTTPAddr,
			}}
			run, err := service.Exec(shape)
			if err != nil {
				return err
			}
			defer run.Kill()
			if err := b.stopWhenStored(ctx, run, db); err != nil {
				return err
			}
			sample.IngesterCPU, sample.IngesterRSS = run.CPU(), run.PeakRSS()
			return nil
		})
	}}
}

// flinkSums are what the program in ./flink makes of its results, in place of a table.
type flinkSums struct{ count, checksum uint64 }

// flink runs the program in ./flink, which times itself.
func flink(expected func(*bench) flinkSums) *Peer {
	return &Peer{"Flink", func(ctx context.Context, b *bench, _ Job, feed *feed) (sample Sample, _ error) {
		built, err := buildPeer(ctx, "flink", "[ Peer.class -nt Peer.java ] && [ Peer.class -nt pom.xml ] || { rm -rf jars && "+
			"mvn --quiet --batch-mode dependency:copy-dependencies -DoutputDirectory=jars && javac -cp 'jars/*' Peer.java; }")
		if err != nil {
			return sample, err
		}
		topic := feed.Source.(*rig.Topic)
		args := []string{"-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-cp", built + ":" + built + "/jars/*", "Peer", topic.Broker, topic.Name}
		if feed.other != nil {
			args = append(args, feed.other.(*rig.Topic).Name)
		}
		dir, err := os.MkdirTemp("", "downspout-bench-")
		if err != nil {
			return sample, err
		}
		defer os.RemoveAll(dir)
		service := &rig.Service{Binary: "java", Dir: dir}
		run, err := service.Exec(args...)
		if err != nil {
			return sample, err
		}
		if err := run.Wait(ctx); err != nil {
			return sample, err
		}
		var got flinkSums
		_, result, _ := strings.Cut(service.Log(), "result: ")
		if _, err := fmt.Sscan(result, &sample.IngesterCPU, &sample.Wall, &got.count, &got.checksum); err != nil {
			return sample, service.Explain(err)
		}
		if want := expected(b); got != want {
			return sample, fmt.Errorf("the results have %+v, and should have %+v", got, want)
		}
		return sample, nil
	}}
}

func windowSums(b *bench) (sums flinkSums) {
	for e := range b.load.Events(0, b.Rows) {
		sums.count++
		sums.checksum += crc(e.URI) * uint64(e.Time.Unix()/60) * e.Bytes
	}
	return sums
}

func joinSums(b *bench) (sums flinkSums) {
	for e := range b.load.Events(0, b.Rows/2) {
		sums.count++
		sums.checksum += crc(e.UserID) * (e.ID + 1) * (e.Bytes + uint64(len(e.UserAgent)))
	}
	return sums
}

func crc(text string) uint64 { return uint64(crc32.ChecksumIEEE([]byte(text))) }

//go:embed spate flink
var peerSources embed.FS

// buildPeer copies a peer's source into the user's cache, runs a shell command there, and returns the folder.
func buildPeer(ctx context.Context, name, command string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(cache, "downspout", "peers")
	err = fs.WalkDir(peerSources, name, func(path string, entry fs.DirEntry, _ error) error {
		target := filepath.Join(root, path)
		if entry.IsDir() {
			return os.MkdirAll(target, 0o755)
		}
		source, _ := peerSources.ReadFile(path) // An embedded file can always be read.
		if had, _ := os.ReadFile(target); bytes.Equal(had, source) {
			return nil // A newer file would be compiled again.
		}
		return os.WriteFile(target, source, 0o644)
	})
	if err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "sh", "-c", command)
	build.Dir = filepath.Join(root, name)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return build.Dir, nil
}
