package s3

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/topology"
)

func TestS3(t *testing.T) {
	server, err := devserver.StartS3(t.Context())
	succeed(t, err)
	defer server.Close()
	useServer(t, server.Addr)
	t.Run("blobs", testS3Blobs)
	t.Run("a long listing", testS3Listing)
	t.Run("fencing", testS3Fencing)
	t.Run("mistakes", testS3Mistakes)
	t.Run("an outage", func(t *testing.T) { testS3Outage(t, server) })
}

func useServer(t *testing.T, address string) {
	for _, variable := range devserver.S3Env(address) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openS3(t *testing.T, location string) checkpoint.Blobs {
	t.Helper()
	blobs, err := Open(t.Context(), location)
	succeed(t, err)
	return blobs
}

func testS3Blobs(t *testing.T) {
	large := bytes.Repeat([]byte("0123456789"), 1<<20)
	for _, prefix := range []string{"", "/a b/c+d/"} {
		blobs := openS3(t, devserver.Bucket+prefix)
		succeed(t, blobs.Put("records/one", checkpoint.Parts([]byte("ab"), nil, large, []byte("yz"))))
		succeed(t, blobs.Put("records/empty", checkpoint.Parts()))
		succeed(t, blobs.Put("records-other/two", checkpoint.Parts([]byte("2"))))
		for _, c := range []struct {
			offset, size int
			want         string
		}{{0, checkpoint.Whole, "ab" + string(large) + "yz"}, {1, 3, "b01"}, {len(large) + 1, 9, "9yz"}, {len(large) + 4, 9, ""}} {
			if got, err := blobs.Get("records/one", int64(c.offset), c.size); err != nil || string(got) != c.want {
				t.Errorf("%d bytes at %d: got %.20q, %v", c.size, c.offset, got, err)
			}
		}
		if entries, err := blobs.List("records"); err != nil || fmt.Sprint(entries) != fmt.Sprint([]disk.Entry{{Name: "empty"}, {Name: "one", Size: int64(len(large) + 4)}}) {
			t.Errorf("listed %v, %v", entries, err)
		}
		succeed(t, errors.Join(blobs.Delete("records/one"), blobs.Delete("records/one")))
		if _, err := blobs.Get("records/one", 0, checkpoint.Whole); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a deleted blob gives %v", err)
		}
	}
}

func testS3Listing(t *testing.T) {
	const count = 1005 // A page has 1000.
	blobs := openS3(t, devserver.Bucket+"/long")
	var puts errgroup.Group
	puts.SetLimit(8)
	for id := range uint64(count) {
		puts.Go(func() error { return blobs.Put("letters/"+fmt.Sprintf("%04d", id), checkpoint.Parts()) })
	}
	succeed(t, puts.Wait())
	if entries, err := blobs.List("letters"); err != nil || len(entries) != count || entries[count-1].Name != "1004" {
		t.Errorf("listed %d of %d, %v", len(entries), count, err)
	}
}

// takeOver claims the only worker, and returns its store and checkpoint.
func takeOver(t *testing.T, blobs checkpoint.Blobs) (*checkpoint.Store, *checkpoint.Manifest) {
	t.Helper()
	succeed(t, checkpoint.Arrange(blobs, 1))
	store, err := checkpoint.ClaimWorker(blobs, 0, 1, nil)
	succeed(t, err)
	manifest, _, err := store.Load()
	succeed(t, err)
	manifest, err = store.Recover(manifest)
	succeed(t, err)
	return store, manifest
}

func draftWith(store *checkpoint.Store, last *checkpoint.Manifest, text string) *checkpoint.Draft {
	draft := store.NewDraft(last)
	draft.Components["sink"] = &checkpoint.Component{Batches: []checkpoint.Batch{{Records: []*checkpoint.Ref{draft.NewBlob().Add([]byte(text))}}}}
	return draft
}

func expectSaved(t *testing.T, blobs checkpoint.Blobs, want string) {
	t.Helper()
	store, manifest := takeOver(t, blobs)
	if got, err := store.Read(manifest.Components["sink"].Batches[0].Records[0]); err != nil || string(got) != want {
		t.Errorf("the store has %q, %v; want %q", got, err, want)
	}
	if records, err := blobs.List("layout-000001-1/worker-0/records"); err != nil || len(records) != 1 {
		t.Errorf("old records are left: %v, %v", records, err)
	}
}

func testS3Fencing(t *testing.T) {
	blobs := openS3(t, devserver.Bucket+"/fencing")
	old, manifest := takeOver(t, blobs)
	counted := draftWith(old, manifest, "before")
	succeed(t, old.Save(counted))
	takeOver(t, blobs)
	if err := old.Save(draftWith(old, &counted.Manifest, "too late")); !errors.Is(err, checkpoint.ErrFenced) {
		t.Errorf("a replaced owner saved with %v", err)
	}
	expectSaved(t, blobs, "before")
}

func testS3Mistakes(t *testing.T) {
	expect := func(location, cause string) {
		t.Helper()
		err := checkpoint.Arrange(openS3(t, location), 1)
		if err == nil || topology.IsTemporary(err) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "wrong-secret") {
			t.Errorf("%s gives %v, want a lasting error with %q", location, err, cause)
		}
	}
	expect("no-such-bucket/state", "NoSuchBucket")
	if _, err := Open(t.Context(), "/state"); err == nil || !strings.Contains(err.Error(), "needs a bucket") {
		t.Errorf("a location with no bucket gives %v", err)
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
	expect(devserver.Bucket, "SignatureDoesNotMatch")
	t.Setenv("AWS_ACCESS_KEY_ID", "wrong-key")
	expect(devserver.Bucket, "InvalidAccessKeyId")
}

func testS3Outage(t *testing.T, server *devserver.Server) {
	blobs := openS3(t, devserver.Bucket+"/outage")
	store, manifest := takeOver(t, blobs)
	draft := draftWith(store, manifest, "through the outage")
	server.Kill()
	if err := store.Save(draft); !topology.IsTemporary(err) {
		t.Errorf("with the server down, saving gives %v", err)
	}
	succeed(t, server.Start(t.Context()))
	servertest.Eventually(t, func() error { return store.Save(draft) })
	expectSaved(t, blobs, "through the outage")
}
