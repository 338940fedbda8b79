package s3

import (
	"context"
	"net"
	"net/http"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

// silenceLimit ends a request on a link that has gone silent. A request as a whole has no limit, since a large
// checkpoint on a slow link would then never be saved.
const silenceLimit = time.Minute

func newHTTPClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) {
		dial := transport.DialContext
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn}, nil
		}
	})
}

// A watchedConn fails once no bytes have moved, in either direction, for the silenceLimit.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silenceLimit)) // It fails only on a closed connection, as Read then does.
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silenceLimit))
	return c.Conn.Write(p)
}
