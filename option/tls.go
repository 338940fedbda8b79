package option

import (
	"crypto/tls"
	"crypto/x509"
	"os"
)

// TLS is the tls option of every component that connects to a server. It is held by pointer, and nil
// is off; in YAML, `tls: true` turns it on with the system's authorities.
type TLS struct {
	CA         string `option:"ca" doc:"A PEM file of the authorities to trust, instead of the system's."`
	Cert       string `option:"cert" doc:"A PEM file with the client's certificate, for mutual TLS."`
	Key        string `option:"key" doc:"A PEM file with the private key of cert."`
	ServerName string `option:"server_name" doc:"The name to expect in the server's certificate, if it is not the host's."`
	Insecure   bool   `option:"insecure" doc:"Accept any certificate. Anyone on the path can then read and change the traffic."`
}

// Config reads the files. It returns nil if t is nil.
func (t *TLS) Config() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{ServerName: t.ServerName, InsecureSkipVerify: t.Insecure}
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, Under("tls.ca", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, Errorf("tls.ca", "%s holds no PEM certificate", t.CA)
		}
	}
	if t.Cert != "" || t.Key != "" {
		certificate, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, Errorf("tls.cert", "cert and key must be a PEM certificate and its private key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
