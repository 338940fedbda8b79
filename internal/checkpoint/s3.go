package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/topology"
)

// s3Timeout ends a request on a link that has gone silent.
const s3Timeout = time.Minute

// A bucket keeps blobs as objects under a prefix. It needs reads and listings that see every finished write.
type bucket struct {
	ctx    context.Context // the run's
	client *s3.Client
	name   *string
	prefix string
}

// openBucket takes credentials, the region and the endpoint from where AWS's own tools do.
func openBucket(ctx context.Context, location string) (Blobs, error) {
	name, prefix, _ := strings.Cut(location, "/")
	if name == "" {
		return nil, errors.New("needs a bucket, as in s3://bucket/prefix")
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion("us-east-1"))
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

// request marks what waiting may cure: anything but the server's own refusal.
func (b bucket) request(send func(ctx context.Context) error) error {
	ctx, cancel := context.WithTimeout(b.ctx, s3Timeout)
	defer cancel()
	err := send(ctx)
	var response *awshttp.ResponseError
	switch {
	case errors.As(err, new(*types.NoSuchKey)):
		return fs.ErrNotExist
	case errors.As(err, &response) && response.HTTPStatusCode() >= 300 && response.HTTPStatusCode() <= http.StatusNotFound:
		return fmt.Errorf("check the bucket's name, the AWS credentials and the region: %w", err)
	default:
		return topology.Temporary(err)
	}
}

func (b bucket) Put(name string, parts ...[]byte) error {
	body := newJoined(parts)
	return b.request(func(ctx context.Context) error {
		_, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: b.name, Key: b.key(name), Body: io.NewSectionReader(body, 0, body.size())})
		return err
	})
}

func (b bucket) Get(name string, offset int64, size int) (data []byte, err error) {
	input := &s3.GetObjectInput{Bucket: b.name, Key: b.key(name)}
	if size != whole {
		input.Range = aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+int64(size)-1))
	}
	err = b.request(func(ctx context.Context) error {
		object, err := b.client.GetObject(ctx, input)
		if response := new(awshttp.ResponseError); errors.As(err, &response) && response.HTTPStatusCode() == http.StatusRequestedRangeNotSatisfiable {
			return nil // The blob ends before the offset.
		}
		if err != nil {
			return err
		}
		defer object.Body.Close()
		data, err = io.ReadAll(object.Body)
		return err
	})
	return data, err
}

func (b bucket) List(folder string) (entries []disk.Entry, err error) {
	prefix := *b.key(folder) + "/"
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &prefix, Delimiter: aws.String("/")})
	for err == nil && pages.HasMorePages() {
		err = b.request(func(ctx context.Context) error {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, object := range page.Contents {
				entries = append(entries, disk.Entry{Name: strings.TrimPrefix(*object.Key, prefix), Size: aws.ToInt64(object.Size)})
			}
			return nil
		})
	}
	return entries, err
}

func (b bucket) Delete(name string) error {
	return unless(b.request(func(ctx context.Context) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: b.key(name)})
		return err
	}), fs.ErrNotExist)
}

func (bucket) Sync(string) error { return nil }

// joined reads parts as one run of bytes, without a copy of them all.
type joined struct {
	parts [][]byte
	ends  []int64
}

func newJoined(parts [][]byte) joined {
	j := joined{parts: parts, ends: make([]int64, len(parts)+1)}
	for i, part := range parts {
		j.ends[i+1] = j.ends[i] + int64(len(part))
	}
	return j
}

func (j joined) size() int64 { return j.ends[len(j.parts)] }

func (j joined) ReadAt(p []byte, offset int64) (n int, err error) {
	after, _ := slices.BinarySearch(j.ends, offset+1)
	for i := after - 1; i < len(j.parts) && n < len(p); i++ {
		n += copy(p[n:], j.parts[i][offset+int64(n)-j.ends[i]:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
