package devserver

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const seaweedVersion = "4.18"

// Bucket is the one that an S3 server starts with.
const Bucket = "downspout"

const (
	s3Key, s3Secret = "downspout-test-key", "downspout-test-secret"
	s3Identities    = `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "` + s3Key + `", "secretKey": "` + s3Secret + `"}]}]}`
)

// S3Env returns the environment of a client that reaches an S3 server at addr, and looks nowhere else.
func S3Env(addr string) []string {
	return []string{
		"AWS_ENDPOINT_URL=http://" + addr, "AWS_ENDPOINT_URL_S3=http://" + addr, "AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=" + s3Key, "AWS_SECRET_ACCESS_KEY=" + s3Secret, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// StartS3 starts SeaweedFS: the weed on the PATH, or else conda-forge's, which the first call downloads.
func StartS3(ctx context.Context) (*Server, error) {
	weed, err := findWeed(ctx)
	if err != nil {
		return nil, err
	}
	server, err := newServer("s3")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(server.Dir, "identities.json"), []byte(s3Identities), 0o600); err != nil {
		return nil, err
	}
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=64",
		"-master.raftHashicorp", "-master.electionTimeout=1s", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=identities.json", "-s3.ip.bind=127.0.0.1", "-s3.port=" + Port(server.Addr), "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	for _, port := range strings.Fields("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc") {
		args = append(args, "-"+port+"="+Port(FreeAddr()))
	}
	server.command = func() *exec.Cmd {
		cmd := exec.Command(weed, args...)
		cmd.Env = append(os.Environ(), S3Env(server.Addr)...)
		return cmd
	}
	server.ready = func(ctx context.Context) error { return tryBucket(ctx, server.Addr) }
	return server, server.firstStart(ctx)
}

func findWeed(ctx context.Context) (string, error) {
	if weed, err := exec.LookPath("weed"); err == nil {
		return weed, nil
	}
	return fromConda(ctx, "seaweedfs", seaweedVersion, "weed")
}

// tryBucket makes the bucket, and writes to it: the port opens before there is anywhere to store things.
func tryBucket(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	client := s3.New(s3.Options{
		BaseEndpoint: aws.String("http://" + addr), UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: s3Key, SecretAccessKey: s3Secret}, nil
		}),
	})
	_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(Bucket)})
	if err != nil && !errors.As(err, new(*types.BucketAlreadyOwnedByYou)) && !errors.As(err, new(*types.BucketAlreadyExists)) {
		return err
	}
	_, err = client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(Bucket), Key: aws.String("ready"), Body: strings.NewReader("ready")})
	return err
}
