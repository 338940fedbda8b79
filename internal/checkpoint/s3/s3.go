// Package s3 keeps checkpoints in a bucket. It stands apart so that only programs which register it compile
// AWS's SDK.
package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/topology"
)

// A bucket keeps blobs as objects under a prefix. It needs reads and listings that see every finished write.
type bucket struct {
	ctx    context.Context // the run's
	client *s3.Client
	name   *string
	prefix string
}

// Open returns the blobs at bucket/prefix. It takes credentials, the region and the endpoint from where
// AWS's own tools do.
func Open(ctx context.Context, location string) (checkpoint.Blobs, error) {
	name, prefix, _ := strings.Cut(location, "/")
	if name == "" {
		return nil, errors.New("needs a bucket, as in s3://bucket/prefix")
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion("us-east-1"), config.WithHTTPClient(newHTTPClient()))
	if err != nil {
		return nil, err
	}
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil
		// Records carry their own checksums, and not every S3 server knows AWS's.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return bucket{ctx: ctx, client: client, name: &name, prefix: prefix}, nil
}

func (b bucket) key(name string) *string { return aws.String(path.Join(b.prefix, name)) }

// passingCodes come with status 400, like a lasting refusal, and yet a later attempt can succeed.
var passingCodes = []string{"RequestTimeout", "IncompleteBody", "ExpiredToken", "TokenRefreshRequired"}

// classify marks what waiting may cure: anything but the server's own refusal.
func classify(err error) error {
	if errors.As(err, new(*types.NoSuchKey)) {
		return fs.ErrNotExist
	}
	if answer, is := errors.AsType[smithy.APIError](err); is && slices.Contains(passingCodes, answer.ErrorCode()) {
		return topology.Temporary(err)
	}
	if status := statusOf(err); status >= http.StatusMultipleChoices && status <= http.StatusNotFound {
		return fmt.Errorf("check the bucket's name, the AWS credentials and the region: %w", err)
	}
	return topology.Temporary(err)
}

func statusOf(err error) int {
	if response, answered := errors.AsType[*awshttp.ResponseError](err); answered {
		return response.HTTPStatusCode()
	}
	return 0
}

func (b bucket) Put(name string, parts iter.Seq[[]byte]) error {
	whole := newJoined(slices.Collect(parts))
	body := io.NewSectionReader(whole, 0, whole.size())
	_, err := b.client.PutObject(b.ctx, &s3.PutObjectInput{Bucket: b.name, Key: b.key(name), Body: body})
	return classify(err)
}

func (b bucket) Get(name string, offset int64, size int) ([]byte, error) {
	input := &s3.GetObjectInput{Bucket: b.name, Key: b.key(name)}
	if size != checkpoint.Whole {
		input.Range = aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+int64(size)-1))
	}
	object, err := b.client.GetObject(b.ctx, input)
	if statusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		return nil, nil // The blob ends before the offset.
	}
	if err != nil {
		return nil, classify(err)
	}
	defer object.Body.Close()
	data, err := io.ReadAll(object.Body)
	return data, classify(err)
}

func (b bucket) List(folder string) (entries []disk.Entry, err error) {
	prefix := *b.key(folder) + "/"
	input := &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &prefix, Delimiter: aws.String("/")}
	for pages := s3.NewListObjectsV2Paginator(b.client, input); pages.HasMorePages(); {
		page, err := pages.NextPage(b.ctx)
		if err != nil {
			return nil, classify(err)
		}
		for _, object := range page.Contents {
			name := strings.TrimPrefix(*object.Key, prefix)
			entries = append(entries, disk.Entry{Name: name, Size: aws.ToInt64(object.Size)})
		}
	}
	return entries, nil
}

func (b bucket) Delete(name string) error {
	_, err := b.client.DeleteObject(b.ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: b.key(name)})
	if err = classify(err); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (bucket) Sync(string) error { return nil }
